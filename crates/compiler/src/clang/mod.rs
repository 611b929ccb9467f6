//! Clang. kfarm never parses its command line: every job comes from what `clang -###` prints.

mod cc1;
mod device_linker;
mod driver;
pub mod flags;
mod listing;
mod offload;

mod relocate;
mod whole;

pub use cc1::{BACKEND_FLAGS, is_cc1};
pub use device_linker::{DeviceLinkerJob, check_linker_flags};
pub use driver::{RELEASES, plan_of_jobs};
pub use listing::Listing;
pub use whole::is_separable;

use crate::family::Family;

pub(crate) static FAMILY: Family = Family {
    claims: |command| command.may_offload() || command.may_compile(),
    plan: |command, runner| Box::pin(driver::plan(command, runner)),
    has_driver: true,
    relocate: relocate::relocate,
};
