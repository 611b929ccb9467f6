//! Blobs and action results, addressed by digest, in a directory or an S3 bucket.
//!
//! Whatever is read is checked, so the state of a store can cost time but never give a wrong object. This crate does
//! not know what an action does or what a blob holds.
#![forbid(unsafe_code)]

mod blocking;
mod eviction;
mod file_digests;
mod medium;
mod packed;
mod shelf;
mod store;

pub use file_digests::file_digest;
pub use medium::{Directory, Entry, Medium, S3};
pub use packed::Packed;
pub use shelf::{Area, FORMAT, Shelf};
pub use store::Store;
