//! Runs a private farm inside a Slurm allocation, and keeps agents for a standing farm in Slurm's
//! queue.
//!
//! It drives Slurm's own commands and kfarm's, and knows nothing of compiling.
#![forbid(unsafe_code)]

mod allocation;
mod commands;
mod credentials;
mod error;
mod files;
mod private_farm;
mod process;
mod scaler;
mod scaling;
mod script;
mod submission;

pub use allocation::Allocation;
pub use error::Error;

pub use private_farm::PrivateFarm;
pub use scaler::Scaler;
pub use script::Script;
pub use submission::{leave_status, submit_and_follow};
