//! Device LTO: the program's device code is joined, split, cached and distributed as a source's is,
//! and then linked. Start reading at `run.rs`.

mod bitcode;
mod by_linker;
mod by_wrapper;
mod extract;
mod in_place_of_lld;
mod last_link;
mod messages;
mod module;
mod plan;
mod refusal;
mod run;
mod selection;
mod targets;

pub(super) use extract::extract;
pub(crate) use in_place_of_lld::in_place_of_lld;
pub use module::LinkedModule;
pub(super) use run::{keep_report, run};
