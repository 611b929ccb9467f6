//! What every storage backend does.

use bytes::Bytes;
use std::io;
use std::time::SystemTime;

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub size: u64,
    pub last_used: SystemTime,
}

/// Names are relative paths that this crate makes.
#[async_trait::async_trait]
pub trait StorageBackend: Send + Sync {
    /// The entry's contents. Reading counts as a use.
    async fn read(&self, name: &str) -> io::Result<Option<Bytes>>;

    /// Readers see all of the new contents or none.
    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()>;

    /// Whether the entry exists. Counts as a use.
    async fn touch(&self, name: &str) -> io::Result<bool>;

    /// An entry that is already gone is no error.
    async fn remove(&self, name: &str) -> io::Result<()>;

    /// Every entry below a folder.
    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>>;

    /// Tells the backend that eviction has just compared the entries' uses. Until it next does, an
    /// entry's second use need not be recorded.
    async fn note_measurement(&self) {}

    /// Makes the next read ask the server again, if the entry was missing before.
    async fn forget_absence(&self, _name: &str) {}
}
