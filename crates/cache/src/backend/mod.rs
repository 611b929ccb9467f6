//! Where entries lie. A backend knows names and bytes, and checks nothing.

mod contract;
mod directory;

mod s3;

pub use contract::{Entry, StorageBackend};
pub use directory::Directory;

pub use s3::S3;
