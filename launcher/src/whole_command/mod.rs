//! Caches a compile by any compiler whole. The command runs as it is, and what it reads and writes
//! is observed.

mod entry;
mod key;
mod run;

pub(crate) use key::Cached;
pub(crate) use run::{repeat, run};
