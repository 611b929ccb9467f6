//! kfarm's own commands, such as `kfarm doctor` and `kfarm verify`.
//!
//! They run the launcher's stages for a purpose other than a build. This crate does not parse a
//! command line, and the launcher does not know of it.

#![forbid(unsafe_code)]

pub mod codegen;
pub mod doctor;
pub mod explain;
pub mod headers;
pub mod kernels;
mod output;
pub mod reduce;
pub mod stats;
pub mod verify;
