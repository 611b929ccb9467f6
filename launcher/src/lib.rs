//! One compiler command in, the same outputs out.
//!
//! The launcher runs the frontends, hands their modules to a coordinator, and assembles the object. It falls back to
//! the stock compiler when it cannot. It does not know how a module is split or how a piece is compiled.
#![forbid(unsafe_code)]

mod assemble;
mod blame;
pub mod codegen;
mod command_line;
mod device_code;
pub mod doctor;
mod executor;
mod findings;
mod host_code;
pub mod kernels;
mod launch;
mod link;
mod manifest;
mod merge;
mod outputs;
mod plain;
mod program;
pub mod reduce;
mod session;
mod settings;
mod signals;
pub mod stats;
pub mod step;
mod error;
mod table_guess;
pub mod trace;
mod unit;
pub mod verify;

pub use launch::launch;
pub use manifest::explain::Explanation;
pub use program::is_a_compilers_name;
pub use settings::*;
pub use signals::{die_of, interruptible};
