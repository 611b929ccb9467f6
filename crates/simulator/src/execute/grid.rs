//! Runs the blocks of a launch, one after another.

use super::launch::{Launch, MAX_THREADS_PER_BLOCK};
use super::{block, thread};
use crate::Result;
use crate::memory::Memory;

/// Every index within a size, with x changing fastest.
fn indices([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

impl Launch<'_> {
    pub fn run(&self, memory: &mut Memory) -> Result<()> {
        let kernel = &self.program.functions[self.kernel];
        let thread_count: u64 = self.block_size.map(u64::from).iter().product();
        let limit = kernel
            .max_threads
            .unwrap_or(MAX_THREADS_PER_BLOCK)
            .min(MAX_THREADS_PER_BLOCK);
        if !(1..=limit.into()).contains(&thread_count) || self.grid_size.contains(&0) {
            return Err(format!(
                "it cannot have {:?} blocks of {:?} threads",
                self.grid_size, self.block_size
            )
            .into());
        }
        memory.resize(
            self.program.dynamic_shared,
            self.dynamic_shared_size as usize,
        );
        let mut threads: Vec<_> = indices(self.block_size)
            .enumerate()
            .map(|(number, index)| thread::Thread::new(self, number, index))
            .collect();
        for block_index in indices(self.grid_size) {
            memory.start_block();
            for thread in &mut threads {
                thread.start(block_index)?;
            }
            block::run(&mut threads, memory)?;
        }
        Ok(())
    }
}
