//! Which agents can run an action, and what differs when none can.
//!
//! A job waits in a pool, and an agent serves a few pools.

use crate::compilers;
use crate::queue::Pool;
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Digest, Failure, FailureKind, Offer, Tool};
use kfarm_target::Role;
use kfarm_target::nvptx::ptxas::PTXAS;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// What an action asks of an agent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Clang(OfClang),
    Parts(Vec<Tool>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OfClang {
    clang: Digest,
    /// An agent often has many of these, so it serves a pool for each pair with a clang.
    ptxas: Option<Digest>,
    /// Every tool of the action, those two included.
    tools: BTreeMap<Role, Digest>,
    files: Files,
}

/// How an action gets the client's files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Files {
    /// A backend reads none.
    None,
    /// The agent must share this working folder.
    Shared(String),
    Sent,
}

fn sent_files_pool(clang: &Digest) -> Pool {
    Pool::of(&format!("{clang} takes files"))
}

fn backend_pool(clang: &Digest, ptxas: Option<&Digest>) -> Pool {
    Pool::of(&format!("{clang} {ptxas:?}"))
}

/// An action may need any of an agent's other tools, so only agents with equal ones share this
/// pool.
fn pool_with_other_tools(clang: &Digest, ptxas: Option<&Digest>, offer: &Offer) -> Pool {
    let others: BTreeSet<String> = offer
        .tools
        .iter()
        .filter(|tool| ![Role::CLANG, PTXAS].contains(&Role::named(&tool.role)))
        .map(|tool| format!("{} {:?}", tool.role, tool.digest))
        .collect();
    if others.is_empty() {
        return backend_pool(clang, ptxas);
    }
    Pool::of(&format!("{clang} {ptxas:?} {others:?}"))
}

/// A frontend may need any of an agent's shares, so only agents with equal shares share this pool.
fn frontend_pool(clang: &Digest, offer: &Offer) -> Pool {
    Pool::of(&format!(
        "{clang} shares {:?}",
        offer.shares.iter().collect::<BTreeSet<_>>()
    ))
}

/// Every pool that the agent serves, in order.
pub(crate) fn pools(offer: &Offer) -> Vec<Pool> {
    let mut pools = BTreeSet::from_iter(offer.compilers.iter().map(compilers::pool_of));
    let digests =
        |role: &Role| Vec::from_iter(offer.tools_of(role).map(|tool| tool.digest.as_ref()));
    for clang in digests(&Role::CLANG).into_iter().flatten() {
        for ptxas in digests(&PTXAS).into_iter().chain([None]) {
            pools.insert(backend_pool(clang, ptxas));
            pools.insert(pool_with_other_tools(clang, ptxas, offer));
        }
        if !offer.shares.is_empty() {
            pools.insert(frontend_pool(clang, offer));
        }
        if offer.takes_files {
            pools.insert(sent_files_pool(clang));
        }
    }
    pools.into_iter().collect()
}

/// The tools of one role that the agents have, for a message.
fn list_tools(offers: &[&Offer], role: &Role) -> String {
    let mut described = BTreeSet::new();
    for tool in offers.iter().flat_map(|offer| offer.tools_of(role)) {
        described.insert(format!(
            "{} ({})",
            tool.digest.clone().unwrap_or_default().short(),
            tool.version
        ));
    }
    if described.is_empty() {
        return "none".to_owned();
    }
    Vec::from_iter(described).join(", ")
}

impl Need {
    pub fn of(action: &Action) -> Result<Self, Failure> {
        match &action.kind {
            Some(Kind::Parts(job)) => Ok(Self::Parts(
                job.parts
                    .iter()
                    .flat_map(|part| part.tool.clone())
                    .collect(),
            )),
            _ => OfClang::of(action).map(Self::Clang),
        }
    }

    /// Many farms cannot serve such an action, and the launcher then runs it itself.
    pub fn reads_files(&self) -> bool {
        !matches!(
            self,
            Self::Clang(OfClang {
                files: Files::None,
                ..
            })
        )
    }

    pub fn with_sent_files(mut self) -> Self {
        if let Self::Clang(need) = &mut self {
            need.files = Files::Sent;
        }
        self
    }

    /// The pool through which this agent would get the action, or `None` if it cannot run the
    /// action.
    pub fn pool_at(&self, offer: &Offer) -> Option<Pool> {
        match self {
            Self::Clang(need) => need.pool_at(offer),
            Self::Parts(wanted) => compilers::pool_at(offer, wanted),
        }
    }

    /// Says why none of the offers fits.
    pub fn mismatch(&self, offers: &[Offer]) -> Failure {
        if offers.is_empty() {
            return Failure::empty_farm();
        }
        let message = match self {
            Self::Clang(need) => need.describe_mismatch(offers.iter().collect()),
            Self::Parts(wanted) => compilers::describe_mismatch(offers, wanted),
        };
        Failure::new(FailureKind::NoAgent, message)
    }
}

impl OfClang {
    fn of(action: &Action) -> Result<Self, Failure> {
        let toolchain = action.toolchain.clone().unwrap_or_default();
        let named = toolchain.tools.iter();
        let tools = named
            .map(|(role, digest)| (Role::named(role), digest.clone()))
            .collect();
        let files = match &action.kind {
            Some(Kind::Frontends(frontends)) if frontends.files.is_some() => Files::Sent,
            Some(Kind::Frontends(frontends)) => Files::Shared(frontends.folder.clone()),
            _ => Files::None,
        };
        let clang = toolchain
            .tool(&Role::CLANG)
            .cloned()
            .ok_or_else(|| Failure::invalid("an action names no clang"))?;
        Ok(Self {
            clang,
            ptxas: toolchain.tool(&PTXAS).cloned(),
            tools,
            files,
        })
    }

    fn pool_at(&self, offer: &Offer) -> Option<Pool> {
        if !self
            .tools
            .iter()
            .all(|(role, digest)| offer.has_tool(role, digest))
        {
            return None;
        }
        match &self.files {
            Files::Shared(folder) => {
                let mut shares = offer.shares.iter();
                let is_shared = shares.any(|share| Path::new(folder).starts_with(share));
                return is_shared.then(|| frontend_pool(&self.clang, offer));
            }
            Files::Sent => return offer.takes_files.then(|| sent_files_pool(&self.clang)),
            Files::None => {}
        }
        let needs_other_tools = self.tools.len() > 1 + usize::from(self.ptxas.is_some());
        if needs_other_tools {
            return Some(pool_with_other_tools(
                &self.clang,
                self.ptxas.as_ref(),
                offer,
            ));
        }
        Some(backend_pool(&self.clang, self.ptxas.as_ref()))
    }

    fn describe_mismatch(&self, mut offers: Vec<&Offer>) -> String {
        let others = self.tools.iter().filter(|(role, _)| **role != Role::CLANG);
        let mut agent = "agent";
        for (role, digest) in [(&Role::CLANG, &self.clang)].into_iter().chain(others) {
            let offered = list_tools(&offers, role);
            offers.retain(|offer| offer.has_tool(role, digest));
            if offers.is_empty() {
                return format!(
                    "no {agent} has this {role}, {}: they have {offered}",
                    digest.short()
                );
            }
            agent = "agent with this clang";
        }
        match &self.files {
            Files::Shared(folder) => format!("no {agent} shares {folder}"),
            _ => format!("no {agent} takes sent files"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kfarm_proto::{Frontends, Tool, Toolchain};

    fn tool(role: &Role, name: &str) -> Tool {
        Tool::new(role, Digest::of(name.as_bytes()), name)
    }

    fn offer() -> Offer {
        Offer {
            tools: vec![tool(&Role::CLANG, "clang 19"), tool(&PTXAS, "V12.4")],
            shares: vec!["/home".into()],
            ..Offer::default()
        }
    }

    fn need(clang: &str, ptxas: Option<&str>, folder: Option<&str>) -> Need {
        let mut toolchain = Toolchain::default().with(&Role::CLANG, Digest::of(clang.as_bytes()));
        if let Some(name) = ptxas {
            toolchain = toolchain.with(&PTXAS, Digest::of(name.as_bytes()));
        }
        let kind = match folder {
            Some(folder) => Kind::Frontends(Frontends {
                folder: folder.into(),
                ..Frontends::default()
            }),
            None => Kind::Codegen(Default::default()),
        };
        Need::of(&Action::new(toolchain, kind)).unwrap()
    }

    fn need_with(role: &Role, name: &str) -> Need {
        let toolchain = Toolchain::default()
            .with(&Role::CLANG, Digest::of(b"clang 19"))
            .with(role, Digest::of(name.as_bytes()));
        Need::of(&Action::new(toolchain, Kind::Codegen(Default::default()))).unwrap()
    }

    #[test]
    fn a_tool_of_any_role_must_be_offered() {
        for role in [Role::OPT, Role::named("lld")] {
            let lacking = offer();
            let mut having = lacking.clone();
            having.tools.push(tool(&role, "one"));

            let pool = need_with(&role, "one").pool_at(&having).unwrap();
            assert!(pools(&having).contains(&pool) && !pools(&lacking).contains(&pool));
            assert_eq!(need_with(&role, "one").pool_at(&lacking), None);
            assert_eq!(need_with(&role, "two").pool_at(&having), None);
            let message = need_with(&role, "two").mismatch(&[having]).message;
            assert!(
                message.starts_with(&format!("no agent with this clang has this {role}, ")),
                "{message}"
            );
        }
    }

    #[test]
    fn an_agent_serves_the_pool_of_each_need_that_it_fits() {
        let needs = [
            need("clang 19", None, None),
            need("clang 19", Some("V12.4"), None),
            need("clang 19", None, Some("/home/a")),
        ];
        let found: BTreeSet<Pool> = needs
            .iter()
            .map(|need| need.pool_at(&offer()).unwrap())
            .collect();
        assert!(found.len() == 3 && found.into_iter().eq(pools(&offer())));
    }

    #[test]
    fn a_mismatch_says_what_differs() {
        let needs = [
            need("clang 20", None, None),
            need("clang 19", Some("V13"), None),
            need("clang 19", None, Some("/homework")),
        ];
        assert!(needs.iter().all(|need| need.pool_at(&offer()).is_none()));
        insta::assert_snapshot!(
            needs
                .map(|need| need.mismatch(&[offer(), offer()]).message)
                .join("\n")
        );
    }
}
