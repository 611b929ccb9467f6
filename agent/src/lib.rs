//! Takes a job, runs it with the real clang and ptxas, and verifies what they made.
//!
//! An agent builds each command line itself, from flags that it has checked and file names that it has chosen. It
//! does not know how a module was split, or who waits for a result.

mod codegen;
mod discover;
pub mod facts;
pub mod frontends;
mod gpu;
mod host_backend;
mod memory;
mod remote;
mod serve;
mod tools;
mod workdir;

pub use discover::{DiscoveryError, default_assemblers, default_compilers, discover};
pub use gpu::Gpu;
pub use memory::Memory;
pub use remote::{Course, Remote};
pub use serve::{Agent, Blobs};
pub use tools::{ToolKind, Tools};
pub use workdir::{BACKEND_FLAGS, exit_failure, run_failure, scratch_folder, span_name};
