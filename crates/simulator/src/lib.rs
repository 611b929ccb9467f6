//! Runs NVPTX programs without a GPU. This is test equipment, and no part of the `kfarm` program.
//!
//! The library stands in for `libcuda.so` under the real libomptarget. Wrappers around ptxas and
//! nvlink attach each module's PTX to its cubin (`attachment`). When a program loads the cubin,
//! that PTX is parsed (`ptx`), linked (`program`), decoded (`decode`) and interpreted (`execute`).
//! The cubin alone says which kernels and variables exist.
//!
//! The simulator checks kfarm, so it must share no code with it.

pub mod attachment;
mod cubin;
mod decode;
mod driver;
mod error;
mod execute;
mod instruction;
mod library;
mod memory;
mod printf;
mod program;
mod ptx;

pub use error::{Error, Result};
