//! Where entries lie. A backend knows names and bytes, and checks nothing.

mod contract;
mod directory;
pub(crate) mod s3;
pub(crate) mod web;

pub use contract::{Entry, StorageBackend};
pub use directory::Directory;
pub use s3::S3;
