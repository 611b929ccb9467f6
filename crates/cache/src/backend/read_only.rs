//! A directory that is only read. What would change it is dropped.

use super::contract::{Entry, StorageBackend};
use super::directory::Directory;
use crate::blocking::blocking;
use bytes::Bytes;
use std::io::{self, ErrorKind};

pub(crate) struct ReadOnly(pub Directory);

#[async_trait::async_trait]
impl StorageBackend for ReadOnly {
    async fn read(&self, name: &str) -> io::Result<Option<Bytes>> {
        let path = self.0.folder.join(name);
        blocking(move || super::directory::if_present(std::fs::read(path).map(Bytes::from))).await?
    }

    async fn write(&self, _name: &str, _contents: Bytes) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let path = self.0.folder.join(name);
        blocking(move || path.try_exists()).await?
    }

    async fn remove(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.0.list(folder).await
    }
}
