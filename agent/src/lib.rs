//! Takes a job, runs it with the real clang and ptxas, and verifies what they made.
//!
//! An agent builds each command line itself, from flags that it has checked and file names that it has chosen. It
//! does not know how a module was split, or who waits for a result.
#![forbid(unsafe_code)]

mod codegen;
mod host_backend;
mod serve;
mod tools;
mod workdir;

pub use serve::{Agent, JobSource};
pub use tools::Tools;
pub use workdir::run_failure;
