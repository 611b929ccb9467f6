//! nvcc, and the steps that it takes.

mod depfile;
pub(crate) mod family;
mod flags;
mod listing;
mod plan;

pub use depfile::Depfile;

pub use family::{hide_process_ids, is_nvcc};
pub use flags::dry_run;
pub use listing::Listing;
pub use plan::{Plan, Step, TemporaryFile};
