//! nvlink as a partial linker.

use crate::role::Role;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug)]
pub struct Nvlink;

impl Nvlink {
    pub fn role(self) -> Role {
        Role::new("nvlink")
    }

    /// Where the toolkit that holds `nvvm/libdevice/libdevice.10.bc` has its nvlink.
    pub fn beside(self, math_library: &Path) -> Option<PathBuf> {
        Some(math_library.ancestors().nth(3)?.join("bin/nvlink"))
    }

    /// The arguments that go before the inputs.
    pub fn arguments<'a>(self, architecture: &'a str, output: &'a str) -> [&'a str; 5] {
        ["-r", "-arch", architecture, "-o", output]
    }
}
