//! Blobs and results, addressed by digest: in a folder or an S3 bucket, and in the stores that a team shares.
//!
//! Whatever is read is checked, so the state of a store can cost time but never give a wrong
//! object. This crate does not know what an action does or what a blob holds.
#![forbid(unsafe_code)]

mod backend;
mod blocking;
mod checksum;
mod disk_cache;
mod eviction;
mod manifest;
mod packed;
pub mod shared;
mod store;
mod usage;

pub use backend::{Directory, Entry, S3, StorageBackend};
pub use disk_cache::{Area, DiskCache};
pub use manifest::with_newest;
pub use packed::Packed;
pub use store::Store;
pub use usage::Amount;
