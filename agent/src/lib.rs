//! Takes a job, runs it with the user's real tools, and verifies what they made.
//!
//! An agent builds each command line itself, from flags that it has checked and file names that it
//! has chosen. It does not know how a module was split, or who waits for a result.

mod agent;
mod codegen;
mod discover;
mod frontends;
mod gpu;
mod guard;
mod host_backend;

mod remote;
mod sent_files;
mod serve;
mod shares;
mod tools;
mod workdir;

pub use agent::Agent;
pub use discover::{DiscoveryError, default_assemblers, default_compilers, discover};
pub use gpu::Gpu;

pub use remote::{Course, Remote};
pub use serve::Blobs;
pub use tools::{Tools, tool_beside};
