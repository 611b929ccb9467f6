//! Where entries lie. A backend knows names and bytes, and checks nothing.

mod contract;
mod directory;
mod read_only;
mod s3;

pub use contract::{Entry, StorageBackend};
pub use directory::Directory;
pub(crate) use read_only::ReadOnly;
pub use s3::S3;
