//! The functions that the CUDA driver supplies to device code.

use crate::Result;
use crate::memory::{Memory, POISON, Space};
use crate::printf;

/// Takes the first four arguments, the memory and the calling thread's stack.
type LibraryFunction = fn([u64; 4], &mut Memory, &mut [u8]) -> Result<u64>;

pub const LIBRARY: [(&str, LibraryFunction); 4] = [
    ("malloc", malloc),
    ("free", free),
    ("vprintf", printf::vprintf),
    ("__assertfail", assertion_failed),
];

fn malloc([size, ..]: [u64; 4], memory: &mut Memory, _: &mut [u8]) -> Result<u64> {
    Ok(memory
        .allocate(Space::Global, (size as usize).max(1), POISON)
        .unwrap_or(0))
}

fn free([address, ..]: [u64; 4], memory: &mut Memory, _: &mut [u8]) -> Result<u64> {
    if address != 0 {
        memory.free(address)?;
    }
    Ok(0)
}

fn assertion_failed(
    [condition, file, line, _]: [u64; 4],
    memory: &mut Memory,
    stack: &mut [u8],
) -> Result<u64> {
    let condition = printf::string(condition, memory, stack)?;
    let file = printf::string(file, memory, stack)?;
    Err(format!(
        "{}:{line}: the assertion `{}` failed",
        file.to_string_lossy(),
        condition.to_string_lossy()
    )
    .into())
}
