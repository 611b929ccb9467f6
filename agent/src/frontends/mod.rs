//! A source's host and device frontends. A launcher runs them itself, or an agent does that shares its files.

mod file_ids;
mod job;
mod passes;
mod survey;

pub(crate) use job::run_job;
pub use passes::{Frontends, Host, Source};
pub use survey::{Survey, named_paths};
