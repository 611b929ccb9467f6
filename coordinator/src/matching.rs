//! Which agents can run an action, and what differs when none can.

use crate::queue::Pool;
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Digest, Failure, FailureKind, Offer, Tool};
use std::collections::BTreeSet;
use std::path::Path;

/// What an action asks of an agent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    clang: Digest,
    ptxas: Option<Digest>,
    folder: Option<String>,
}

fn has(tools: &[Tool], wanted: &Digest) -> bool {
    tools.iter().any(|tool| tool.digest.as_ref() == Some(wanted))
}

fn backend_pool(clang: &Digest, ptxas: Option<&Digest>) -> Pool {
    Pool::of(&format!("{clang} {ptxas:?}"))
}

/// A frontend may need any of an agent's shares, so only agents with equal shares are alike.
fn frontend_pool(clang: &Digest, offer: &Offer) -> Pool {
    Pool::of(&format!("{clang} shares {:?}", offer.shares.iter().collect::<BTreeSet<_>>()))
}

/// Every pool that the agent serves, in order.
pub(crate) fn pools(offer: &Offer) -> Vec<Pool> {
    let mut pools = BTreeSet::new();
    for clang in offer.clang.iter().filter_map(|tool| tool.digest.as_ref()) {
        let assemblers = offer.ptxas.iter().map(|tool| tool.digest.as_ref()).chain([None]);
        pools.extend(assemblers.map(|ptxas| backend_pool(clang, ptxas)));
        pools.extend((!offer.shares.is_empty()).then(|| frontend_pool(clang, offer)));
    }
    pools.into_iter().collect()
}

impl Need {
    pub fn of(action: &Action) -> Result<Self, Failure> {
        let toolchain = action.toolchain.clone().unwrap_or_default();
        let folder = match &action.kind {
            Some(Kind::Frontends(frontends)) => Some(frontends.folder.clone()),
            _ => None,
        };
        let clang = toolchain.clang.ok_or_else(|| Failure::invalid("an action names no clang"))?;
        Ok(Self { clang, ptxas: toolchain.ptxas, folder })
    }

    pub fn is_for_frontends(&self) -> bool {
        self.folder.is_some()
    }

    /// The pool through which this agent would get the action.
    pub fn pool_at(&self, offer: &Offer) -> Option<Pool> {
        if !has(&offer.clang, &self.clang) || self.ptxas.as_ref().is_some_and(|ptxas| !has(&offer.ptxas, ptxas)) {
            return None;
        }
        match &self.folder {
            None => Some(backend_pool(&self.clang, self.ptxas.as_ref())),
            Some(folder) => {
                let is_shared = offer.shares.iter().any(|share| Path::new(folder).starts_with(share));
                is_shared.then(|| frontend_pool(&self.clang, offer))
            }
        }
    }

    /// Says why none of the offers fits.
    pub fn mismatch(&self, offers: &[Offer]) -> Failure {
        fn list<'a>(tools: impl Iterator<Item = &'a Tool>) -> String {
            let describe =
                |tool: &Tool| format!("{} ({})", tool.digest.clone().unwrap_or_default().short(), tool.version);
            let tools: Vec<String> = tools.map(describe).collect::<BTreeSet<_>>().into_iter().collect();
            if tools.is_empty() { "none".to_owned() } else { tools.join(", ") }
        }
        let with_clang = || offers.iter().filter(|offer| has(&offer.clang, &self.clang));
        let message = match (&self.ptxas, &self.folder) {
            _ if offers.is_empty() => return Failure::empty_farm(),
            _ if with_clang().next().is_none() => {
                let offered = list(offers.iter().flat_map(|offer| &offer.clang));
                format!("no agent has this clang, {}: they have {offered}", self.clang.short())
            }
            (_, Some(folder)) => format!("no agent with this clang shares {folder}"),
            (ptxas, None) => {
                let offered = list(with_clang().flat_map(|offer| &offer.ptxas));
                format!(
                    "no agent with this clang has this ptxas, {}: they have {offered}",
                    ptxas.clone().unwrap_or_default().short()
                )
            }
        };
        Failure::new(FailureKind::NoAgent, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(name: &str) -> Tool {
        Tool { digest: Some(Digest::of(name.as_bytes())), version: name.into() }
    }

    fn offer() -> Offer {
        Offer {
            clang: vec![tool("clang 19")],
            ptxas: vec![tool("V12.4")],
            shares: vec!["/home".into()],
            ..Offer::default()
        }
    }

    fn need(clang: &str, ptxas: Option<&str>, folder: Option<&str>) -> Need {
        Need {
            clang: tool(clang).digest.unwrap(),
            ptxas: ptxas.and_then(|name| tool(name).digest),
            folder: folder.map(Into::into),
        }
    }

    #[test]
    fn an_agent_serves_the_pool_of_each_need_that_it_fits() {
        let needs = [
            need("clang 19", None, None),
            need("clang 19", Some("V12.4"), None),
            need("clang 19", None, Some("/home/a")),
        ];
        let found: BTreeSet<Pool> = needs.iter().map(|need| need.pool_at(&offer()).unwrap()).collect();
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
        insta::assert_snapshot!(needs.map(|need| need.mismatch(&[offer(), offer()]).message).join("\n"));
    }
}
