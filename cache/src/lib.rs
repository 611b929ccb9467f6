//! Blobs and action results, addressed by digest.
//!
//! Whatever is read from disk is checked, and whatever cannot be written stays in memory, so the state of the cache
//! folder can cost time but never a build. This crate does not know what an action does or what a blob holds.
#![forbid(unsafe_code)]

mod directory;
mod file_digests;
mod store;

pub use directory::{Directory, FORMAT};
pub use store::Store;
