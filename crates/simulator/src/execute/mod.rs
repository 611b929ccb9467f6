//! Runs a kernel. Blocks run one after another, and the threads of a block take turns.
//!
//! Each thread has its own program counter, as from sm_70 on. Its turn ends when it waits for
//! others, when it may be polling memory, or after a fixed number of instructions. So every run of
//! a program is the same.

mod barrier;
mod block;
mod convert;
mod float;
mod grid;
mod integer;
mod launch;
mod step;
mod thread;
mod warp;

pub use launch::{Launch, MAX_THREADS_PER_BLOCK};
