//! Clang. kfarm never parses its command line: every job comes from what `clang -###` prints.

mod cc1;
mod device_linker;
mod driver;
pub mod flags;
mod listing;
mod offload;

mod plain;
mod relocate;

pub use cc1::{BACKEND_FLAGS, is_cc1};
pub use device_linker::{DeviceLinkerJob, check_linker_flags};
pub use driver::{RELEASES, plan};
pub use listing::Listing;
pub use plain::is_separable;
pub use relocate::relocate;

use crate::family::Family;

pub(crate) const FAMILY: Family = Family {
    drivers: "clang clang++",
    driver_text: "unknown integrated tool",
    parts: "llc lld llvm-mc clang-offload-bundler clang-offload-packager llvm-offload-binary clang-linker-wrapper \
        clang-nvlink-wrapper",
    sources: "hip",
    maps_debug_folder: true,
    // It does so for `-MJ`.
    appends_to_new_files: true,
    ..Family::UNKNOWN
};
