//! Where the results of steps are kept.

use kfarm_cache::{Area, DiskCache};
use kfarm_proto::{Digest, StepResult};
use prost::bytes::Bytes;
use std::io;

#[derive(PartialEq, Eq)]
pub(crate) enum StoreKind {
    /// The user's cache. The shared stores lie behind it.
    Own,
    Shared,
    /// What a farm's agents have made.
    OfAgents,
}

/// A store that clients may only read needs just the first two functions.
pub(crate) trait ResultStore {
    const KIND: StoreKind;

    /// The names of a step's results, the newest first.
    async fn list(&self, key: &Digest) -> Vec<Digest>;

    async fn result(&self, name: &Digest) -> Option<StepResult>;

    async fn get(&self, _blob: &Digest) -> Option<Bytes> {
        None
    }

    async fn put(&self, _blob: Vec<u8>) -> io::Result<Digest> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    /// Lists a result that has been `put`.
    async fn add(&self, _key: &Digest, _name: Digest) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    async fn forget(&self, _key: &Digest) {}
}

impl ResultStore for DiskCache {
    const KIND: StoreKind = StoreKind::Own;

    async fn list(&self, key: &Digest) -> Vec<Digest> {
        self.manifest(key).await
    }

    async fn result(&self, name: &Digest) -> Option<StepResult> {
        self.message(Some(name)).await
    }

    async fn get(&self, blob: &Digest) -> Option<Bytes> {
        self.blob(Some(blob)).await
    }

    async fn put(&self, blob: Vec<u8>) -> io::Result<Digest> {
        self.keep_blob(blob.into()).await
    }

    async fn add(&self, key: &Digest, name: Digest) -> io::Result<()> {
        self.add_to_manifest(key, name).await
    }

    async fn forget(&self, key: &Digest) {
        self.remove_record(Area::Manifests, key).await;
    }
}
