//! What a run of tools depended on, and whether that still holds.
//!
//! This crate knows files and their times. It does not know what was made from them.
#![forbid(unsafe_code)]

mod facts;
mod file_digests;
mod snapshot;
mod stamp;

pub use facts::files::{digest_of, path_of, text_of};
pub use facts::gather::Start;
pub use file_digests::file_digest;
pub use snapshot::InputSnapshot;
pub use stamp::FileStamp;
