//! The user's clang and ptxas: identify them, plan from `-###`, run them under limits, and read their output.
//!
//! This crate knows command lines and processes. It does not know IR, the cache or the farm's messages.

mod base;
mod cc1;
pub mod complaint;
pub mod confinement;
pub mod depfile;
pub mod diagnostics;
pub mod flags;
mod identity;
mod listing;
mod make_tokens;
mod plain;
mod plan;
mod process;
pub mod ptx;
pub mod ptxas;
mod slots;

pub use base::Base;
pub use identity::{ToolContents, tool_contents};
pub use listing::{Invocation, Listing};
pub use make_tokens::Jobserver;
pub use plan::{Device, Language, Plan, Ptxas, Unit, Unsupported};
pub use process::{Finished, Limits, RunError};
pub use slots::{Slot, Slots};

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
