//! Caches a compile by any compiler whole. The command runs as it is, and what it reads and writes
//! is observed.

mod by_text;
mod command;
mod run;

pub(crate) use command::Whole;
pub(crate) use run::run;
