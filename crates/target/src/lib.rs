//! The machines that device code is compiled for: a CPU, an NVIDIA GPU or an AMD GPU.
//!
//! This crate alone knows a target's tools, address spaces, kernel marks and image format. Other
//! crates ask a [`Target`], and never test a triple or a tool's name. It runs no program and reads
//! no IR.
#![forbid(unsafe_code)]

mod amdgpu;
mod bundle_model;
mod cpu;
mod description;
pub mod nvptx;
mod offload_model;
mod resources;
mod role;
mod target;

pub use bundle_model::BundleModel;
pub use description::{Description, KernelNotes, LtoLinker, MathLibrary};
pub use offload_model::OffloadModel;
pub use resources::{ImageError, KernelResources, Overflow, Resources};
pub use role::{Role, is_plain_word};
pub use target::Target;
