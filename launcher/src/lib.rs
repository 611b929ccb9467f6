//! One compiler command in, the same outputs out.
//!
//! Start reading at `take_over` in `launch.rs`, and at `obtain` in `step/`.
//! The launcher runs the frontends, hands their
//! modules to a coordinator, and assembles the object. When it cannot, the stock compiler takes
//! over. It does not know how a module is split or how a piece is compiled.
//!
//! The public modules are the stages that kfarm's own commands, such as `kfarm verify`, run too.

#![forbid(unsafe_code)]

mod batch_report;
pub mod batch_task;
pub mod blame;
pub mod compile;

pub mod console;
pub mod device_backend;
mod device_code;

mod error;
mod executor;
mod fallback;
mod launch;
pub mod link;
mod listing;

pub mod object_report;
mod outline;
pub mod outputs;
pub mod planning;
mod rare;
mod restore;
mod self_check;
mod session;
mod shared_stores;
mod spans;
mod stats_delta;
pub mod step;

mod tool_run;
pub mod trace;
mod whole_command;
mod wrapper;

pub use device_code::{CompiledPiece, DeviceCode};
pub use error::{CompileError, WorkError};
pub use executor::Executor;
pub use launch::launch;
pub use session::Session;
pub use stats_delta::StatsDelta;
