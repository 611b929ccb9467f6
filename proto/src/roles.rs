//! Tools and libraries by role.
//!
//! The roles of the first release have fields of their own, which keeps its keys and its clients
//! working. Only this file knows that. Any other role goes into a message's `others`.

use crate::{DeviceOptions, Digest, Offer, Tool, Toolchain};
use kfarm_target::nvptx::LIBDEVICE;
use kfarm_target::nvptx::ptxas::PTXAS;
use kfarm_target::{Role, Target};
use std::collections::BTreeMap;

fn by_role<'a>(
    fields: &[(Role, &'a Option<Digest>)],
    others: &'a BTreeMap<String, Digest>,
) -> Vec<(Role, &'a Digest)> {
    let in_fields = fields
        .iter()
        .filter_map(|&(ref role, digest)| Some((role.clone(), digest.as_ref()?)));
    in_fields
        .chain(
            others
                .iter()
                .map(|(name, digest)| (Role::named(name), digest)),
        )
        .collect()
}

impl Toolchain {
    pub fn tools(&self) -> Vec<(Role, &Digest)> {
        by_role(
            &[
                (Role::CLANG, &self.clang),
                (PTXAS, &self.ptxas),
                (Role::OPT, &self.opt),
            ],
            &self.others,
        )
    }

    pub fn tool(&self, role: &Role) -> Option<&Digest> {
        self.tools()
            .into_iter()
            .find(|(own, _)| own == role)
            .map(|(_, digest)| digest)
    }

    pub fn set_tool(&mut self, role: &Role, digest: Digest) {
        if *role == Role::CLANG {
            self.clang = Some(digest);
        } else if *role == PTXAS {
            self.ptxas = Some(digest);
        } else if *role == Role::OPT {
            self.opt = Some(digest);
        } else {
            self.others.insert(role.to_string(), digest);
        }
    }
}

impl DeviceOptions {
    /// The values of a clang flag whose value is the next word.
    pub fn values_of(&self, flag: &str) -> Vec<&str> {
        self.flags
            .windows(2)
            .filter(|pair| pair[0] == flag)
            .map(|pair| pair[1].as_str())
            .collect()
    }

    /// Clang's level of optimisation, as in `2` for `-O2`.
    pub fn level(&self) -> &str {
        self.flags
            .iter()
            .rev()
            .find_map(|flag| flag.strip_prefix("-O"))
            .unwrap_or("0")
    }

    /// The target that the flags name.
    pub fn target(&self) -> Option<Target> {
        Target::of_triple(self.values_of("-triple").first()?)
    }

    /// The bitcode libraries, in the order in which they are linked. The device runtime is last.
    pub fn libraries(&self) -> Vec<(Role, &Digest)> {
        let mut libraries = by_role(&[(LIBDEVICE, &self.libdevice)], &self.other_libraries);
        libraries.extend(self.runtime.as_ref().map(|digest| (Role::RUNTIME, digest)));
        libraries
    }

    pub fn set_library(&mut self, role: &Role, digest: Digest) {
        if *role == LIBDEVICE {
            self.libdevice = Some(digest);
        } else if *role == Role::RUNTIME {
            self.runtime = Some(digest);
        } else {
            self.other_libraries.insert(role.to_string(), digest);
        }
    }
}

impl Offer {
    pub fn tools(&self) -> Vec<(Role, &Tool)> {
        let clang = self.clang.iter().map(|tool| (Role::CLANG, tool));
        let ptxas = self.ptxas.iter().map(|tool| (PTXAS, tool));
        clang
            .chain(ptxas)
            .chain(
                self.others
                    .iter()
                    .map(|tool| (Role::named(&tool.role), tool)),
            )
            .collect()
    }

    pub fn add_tool(&mut self, role: &Role, digest: Digest, version: &str) {
        let tool = Tool {
            digest: Some(digest),
            version: version.to_owned(),
            role: role.to_string(),
        };
        if *role == Role::CLANG {
            self.clang.push(tool);
        } else if *role == PTXAS {
            self.ptxas.push(tool);
        } else {
            self.others.push(tool);
        }
    }

    /// Whether the agent can be sent an action that needs this tool.
    pub fn has_tool(&self, role: &Role, digest: &Digest) -> bool {
        let is_unlisted = self.format == 0 && *role == Role::OPT;
        is_unlisted
            || self
                .tools()
                .iter()
                .any(|(own, tool)| own == role && tool.digest.as_ref() == Some(digest))
    }
}
