//! Tools and libraries by role.

use crate::{DeviceOptions, Digest, Offer, Tool, Toolchain};
use kfarm_target::{Role, Target};

impl Toolchain {
    pub fn tool(&self, role: &Role) -> Option<&Digest> {
        self.tools.get(role.name())
    }

    pub fn with(mut self, role: &Role, digest: Digest) -> Self {
        self.tools.insert(role.to_string(), digest);
        self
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
    pub fn libraries_in_order(&self) -> Vec<(Role, &Digest)> {
        let named = self
            .libraries
            .iter()
            .map(|(name, digest)| (Role::named(name), digest));
        let mut libraries = Vec::from_iter(named);
        libraries.sort_by_key(|(role, _)| *role == Role::RUNTIME);
        libraries
    }
}

impl Tool {
    pub fn new(role: &Role, digest: Digest, version: &str) -> Self {
        Self {
            digest: Some(digest),
            version: version.to_owned(),
            role: role.to_string(),
            files: Default::default(),
        }
    }
}

impl Offer {
    pub fn tools_of(&self, role: &Role) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| tool.role == role.name())
    }

    pub fn has_tool(&self, role: &Role, digest: &Digest) -> bool {
        self.tools_of(role)
            .any(|tool| tool.digest.as_ref() == Some(digest))
    }
}
