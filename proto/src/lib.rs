//! The `kfarm.v1` contract between launchers, coordinators and agents. The `.proto` files are its
//! specification.
//!
//! This crate knows how messages are named and hashed. It knows nothing of what is done with them.
#![forbid(unsafe_code)]

mod actions;
mod digest;
mod failure;
mod paths;
mod roles;
mod span;
mod stand_ins;
mod usage;
mod versions;

#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/kfarm.v1.rs"));
}

pub use generated::*;
pub use paths::lexical_path;
pub use versions::{VERSIONS, Versions};

/// The contract itself, for the reflection service.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
