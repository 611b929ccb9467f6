//! Runs a source's host and device frontends, each to textual IR with its kernels under their final
//! names.
//!
//! The frontends match kernels by the source's inode, so they run on one machine, in the user's
//! working folder. That is the launcher's machine, or an agent's that shares its files or has
//! been sent them. This crate
//! does not know what becomes of the modules.
#![forbid(unsafe_code)]

mod device;
mod directives;
mod file_ids;
mod host;
mod leading;
mod opening;
mod passes;
mod pragmas;
mod precompile;
mod precompiled;
mod short_pass;
mod source;
mod table_guess;
mod text_sizes;

pub use device::{
    device_modules, name_device_passes, run_devices, run_devices_for_table, stock_device_module,
};
pub use host::{HostPass, NoModule, run_host};
pub use leading::{Prefix, prefixes};
pub use passes::{Frontends, RawPass};
pub use precompile::{flaw_in_files, precompile};
pub use precompiled::{PrecompiledHeader, conditions};
pub use source::{Source, check_flags};
pub use table_guess::TableGuess;
pub use text_sizes::{system_headers, text_sizes};
