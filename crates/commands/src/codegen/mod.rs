//! `kfarm codegen`: IR in and PTX or a cubin out, as from llc, with the cache, the farm, repairs
//! and ptxas's check.

pub(crate) mod input;
mod run;
pub(crate) mod tools;

pub use run::{Request, run};
pub use tools::Machine;
