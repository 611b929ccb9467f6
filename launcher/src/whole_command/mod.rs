//! Caches a compile by any compiler whole. The command runs as it is, and what it reads and writes
//! is observed.

mod key;
mod results;
mod run;

pub(crate) use key::Cached;
pub(crate) use run::{repeat, run};
