//! Turns a module into jobs, serves what the cache has, and hands the rest to agents.
//!
//! The same coordinator runs inside a launcher and behind gRPC. It runs no compiler, and its queue
//! knows no IR.
#![forbid(unsafe_code)]

mod actions;
mod compilers;
mod coordinator;
mod dispatch;
mod health;
mod job_spans;
mod matching;
mod modules;
pub mod queue;
mod roster;
pub mod service;
mod sessions;
mod warnings;
mod watches;

pub use actions::Caller;
pub use coordinator::{Coordinator, Policy};
pub use queue::Listener;
pub use warnings::every_warning;
