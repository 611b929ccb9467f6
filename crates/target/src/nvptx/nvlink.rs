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

    /// No nvlink before CUDA 13's links partially.
    pub fn may_merge(self, image: &[u8]) -> bool {
        super::cubin::has_cuda_13_header(image)
    }

    /// The arguments that go before the inputs.
    pub fn arguments<'a>(self, architecture: &'a str, output: &'a str) -> [&'a str; 5] {
        ["-r", "-arch", architecture, "-o", output]
    }
}
