//! Compiles a whole compilation database, with one launcher for each entry, and keeps a journal of
//! it.
//!
//! A batch lives in a folder and in one process on the user's machine, so no coordinator has to
//! remember it. This crate does not know how a file is compiled.
#![forbid(unsafe_code)]

mod database;
mod error;
mod folder;
mod generated;
mod journal;
mod junit;
mod progress;
mod request;
mod runner;
mod step;
mod summary;
mod tasks;
mod text;

pub use database::{Entry, locate as locate_database, read as read_database};
pub use error::Error;
pub use folder::{Batch, State};
pub use journal::Outcome;
pub use junit::write_junit;
pub use progress::follow;
pub use request::Request;
pub use runner::{detach, run};
pub use summary::Summary;
pub use tasks::is_architecture;
