//! What a program asks for when it starts a kernel.

use crate::program::Program;

pub const WARP_SIZE: usize = 32;

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;

pub struct Launch<'a> {
    pub program: &'a Program,
    /// An index into the program's functions.
    pub kernel: usize,
    pub grid_size: [u32; 3],
    pub block_size: [u32; 3],
    pub dynamic_shared_size: u32,
    /// Laid out as the kernel's parameters are.
    pub arguments: &'a [u8],
}
