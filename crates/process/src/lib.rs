//! Runs the user's tools: in a slot, under limits, confined, and with a private temporary folder.
//!
//! [`Runner`] is the one way to run a tool. This crate does not know what a tool's arguments or its
//! output mean.

mod close;
pub mod confinement;
mod environment;
mod failure;
mod heap;
mod invocation;
mod limits;
mod make_tokens;
mod memory;
mod runner;
mod running;
mod scratch;
pub mod signals;
mod slot_files;
mod slots;
mod spool;
mod streams;
mod tool_contents;
mod tree;
mod waiting_line;

pub use close::close;
pub use environment::{
    IN_PLACE_OF, NESTED, expanded_by, is_own_variable, own_variables, withhold_secrets,
};
pub use failure::{exit_failure, exit_status, tells_of_a_full_disk, was_killed};
pub use invocation::{Invocation, joined};
pub use limits::Limits;
pub use make_tokens::Jobserver;
pub use memory::installed_memory;
pub use runner::Runner;
pub use running::Finished;
pub use scratch::{ScratchFolder, host_name, sweep_scratch_folders};
pub use slot_files::stopped_launchers;
pub use slots::{Slot, Slots};
pub use spool::Spool;
pub use streams::Streams;
pub use tool_contents::{ToolContents, is_elf, libraries_of, loader_cache, tool_contents};
