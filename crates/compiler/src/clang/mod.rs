//! Clang. kfarm never parses its command line: every job comes from what `clang -###` prints.

mod bundle;
mod cc1;
mod device_linker;
mod driver;
pub(crate) mod family;
pub mod flags;
mod in_key;
mod listing;
mod offload;
mod plain;
mod relocate;

pub use cc1::{BACKEND_FLAGS, is_cc1};
pub use device_linker::{DeviceLinkerJob, check_linker_flags, gpu_of_lld};
pub use driver::{RELEASES, ask, plan};
pub use in_key::Traits;
pub use listing::Listing;
pub use plain::is_separable;
pub use relocate::relocate;
