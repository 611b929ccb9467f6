//! One compiler command in, the same outputs out.
//!
//! The launcher runs the frontends, hands their modules to a coordinator, and assembles the object. It falls back to
//! the stock compiler when it cannot. It does not know how a module is split or how a piece is compiled.
#![forbid(unsafe_code)]

mod assemble;
mod blame;
pub mod codegen;
mod command_line;
pub mod doctor;
mod farm;
mod findings;
pub mod kernels;
mod launch;
mod link;
mod outputs;
mod plain;
pub mod reduce;
mod session;
mod settings;
mod signals;
pub mod stats;
mod stop;
mod unit;

pub use launch::launch;
pub use settings::{AGENT_TOKEN, REDIS_URL, Settings, SettingsError, TOKEN, VARIABLES, Variable};
