//! The `kfarm.v1` contract between launchers, coordinators and agents. The `.proto` files are its specification.
//!
//! This crate knows how messages are named and hashed. It knows nothing of what is done with them.
#![forbid(unsafe_code)]

mod digest;
mod failure;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/kfarm.v1.rs"));
}

pub use generated::*;

/// Raise this when the same action would give a different output, as when the agent's command lines change.
pub const ACTION_FORMAT: u32 = 1;

impl Action {
    pub fn new(toolchain: Toolchain, kind: action::Kind) -> Self {
        Self { format: ACTION_FORMAT, toolchain: Some(toolchain), kind: Some(kind) }
    }

    /// The action's cache key.
    pub fn digest(&self) -> Digest {
        Digest::of(&prost::Message::encode_to_vec(self))
    }
}
