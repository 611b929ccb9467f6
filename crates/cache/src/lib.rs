//! Blobs and action results, addressed by digest, in a directory or an S3 bucket.
//!
//! Whatever is read is checked, so the state of a store can cost time but never give a wrong
//! object. This crate does not know what an action does or what a blob holds.
#![forbid(unsafe_code)]

mod backend;
mod blocking;
mod disk_cache;
mod eviction;
mod manifest;
mod packed;
mod store;
mod usage;

pub use backend::{Directory, Entry, S3, StorageBackend};
pub use disk_cache::{Area, DiskCache};

pub use packed::Packed;
pub use store::Store;
pub use usage::Amount;
