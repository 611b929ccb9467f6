//! Turns a module into jobs, serves what the cache has, and hands the rest to agents.
//!
//! This crate runs no compiler and does not know where agents are. Its scheduler knows no IR.
#![forbid(unsafe_code)]

mod actions;
mod modules;
mod scheduler;

pub use actions::Coordinator;
