//! Takes a job, runs it with the user's real tools, and verifies what they made.
//!
//! For clang's backends and frontends, an agent builds each command line itself, from flags that it has checked. The parts
//! of any compiler get a client's words, and are watched so that they run no code but their own. An agent does not know how a module was split, or who waits for a result.

mod agent;
mod codegen;
mod compilers;
mod discover;
mod discovery_error;
mod frontends;
mod gpu;
mod guard;
mod host_backend;

mod parts;
mod remote;
mod sent_files;
mod serve;
mod shares;
mod tools;
mod workdir;

pub use agent::Agent;
pub use compilers::{Part, default_drivers};
pub use discover::{Wanted, default_assemblers, default_compilers, discover};
pub use discovery_error::DiscoveryError;
pub use gpu::Gpu;

pub use remote::{Course, Remote};
pub use serve::Blobs;
pub use tools::{Tools, tool_beside};
