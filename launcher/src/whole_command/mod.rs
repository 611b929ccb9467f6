//! Caches a compile by any compiler whole. The command runs as it is, on a farm, or for nvcc step by step, and what it
//! reads and writes is observed.

mod by_text;
mod command;
mod key;
mod nvcc;
mod private_files;
mod remote;
mod run;
mod then_link;

pub(crate) use command::Whole;
pub(crate) use key::Use;
pub(crate) use run::run;
pub(crate) use then_link::compile_and_link;
