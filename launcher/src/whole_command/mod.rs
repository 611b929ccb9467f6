//! Caches a compile by any compiler whole. The command runs as it is, and what it reads and writes
//! is observed.

mod by_text;
mod key;
mod replay;
mod results;
mod run;

pub(crate) use key::Cached;
pub(crate) use replay::repeat;
pub(crate) use run::{conclude, run};
