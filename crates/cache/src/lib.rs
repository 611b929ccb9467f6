//! Blobs and action results, addressed by digest, in a directory or an S3 bucket.
//!
//! Whatever is read is checked, so the state of a store can cost time but never give a wrong object. This crate does
//! not know what an action does or what a blob holds.
#![forbid(unsafe_code)]

mod blocking;
mod eviction;
mod file_digests;
mod backend;
mod packed;
mod disk_cache;
mod store;

pub use file_digests::file_digest;
pub use backend::{Directory, Entry, StorageBackend, S3};
pub use packed::Packed;
pub use disk_cache::{Area, FORMAT, DiskCache};
pub use store::Store;
