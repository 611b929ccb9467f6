//! A source's host and device frontends. A launcher runs them itself, or an agent does that shares its files.

mod directives;
mod file_ids;
mod job;
mod passes;
mod short_pass;
mod source;

pub use job::check_flags;
pub(crate) use job::run_job;
pub use passes::{Frontends, Host, Unnamed};
pub use source::{Source, language};
