//! The store of one launcher: memory in front of the cache folder.

use crate::directory::{Area, Directory};
use crate::file_digests;
use bytes::Bytes;
use kfarm_proto::{ActionResult, Digest, Failure};
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Clones share their contents.
#[derive(Clone, Debug)]
pub struct Store {
    directory: Option<Directory>,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Debug, Default)]
struct Memory {
    blobs: HashMap<Digest, Bytes>,
    results: HashMap<Digest, ActionResult>,
}

impl Store {
    pub fn new(directory: Option<Directory>) -> Self {
        Self { directory, memory: Arc::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds a blob in memory. It reaches the disk only as the output of a published result.
    pub async fn put_blob(&self, contents: Bytes) -> Digest {
        let digest = Digest::of(&contents);
        self.memory().blobs.insert(digest.clone(), contents);
        digest
    }

    /// The blob that a message's field names.
    pub async fn blob(&self, digest: Option<&Digest>) -> Result<Bytes, Failure> {
        let digest = digest.ok_or_else(|| Failure::invalid("a message lacks the digest of a blob"))?;
        if let Some(contents) = self.memory().blobs.get(digest) {
            return Ok(contents.clone());
        }
        let key = digest.clone();
        let contents = self.on_disk(move |directory| directory.read_blob(&key)).await;
        let contents = contents.ok_or_else(|| Failure::environment(format!("the blob {digest} is missing")))?;
        self.memory().blobs.insert(digest.clone(), contents.clone());
        Ok(contents)
    }

    /// The action's result, if its output is there too. The output then stays at hand, whatever happens to the disk.
    pub async fn result(&self, action: &Digest) -> Option<ActionResult> {
        if let Some(result) = self.memory().results.get(action) {
            return Some(result.clone());
        }
        let key = action.clone();
        let result: ActionResult = self.on_disk(move |directory| directory.read_record(Area::Results, &key)).await?;
        self.blob(result.output.as_ref()).await.ok()?;
        Some(result)
    }

    /// Records a result whose output the store already holds.
    pub async fn publish(&self, action: &Digest, result: &ActionResult) -> Result<(), Failure> {
        let contents = self.blob(result.output.as_ref()).await?;
        self.memory().results.insert(action.clone(), result.clone());
        let (action, result) = (action.clone(), result.clone());
        self.on_disk(move |directory| {
            directory.write_blob(result.output.as_ref()?, &contents).ok()?;
            directory.write_record(Area::Results, &action, &result).ok()
        })
        .await;
        Ok(())
    }

    /// The digest of a file's contents. The file is read only if it changed since it was last asked about.
    pub async fn file_digest(&self, path: PathBuf) -> io::Result<Digest> {
        let directory = self.directory.clone();
        tokio::task::spawn_blocking(move || file_digests::digest(directory.as_ref(), &path)).await?
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Directory) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let directory = self.directory.clone()?;
        tokio::task::spawn_blocking(move || work(&directory)).await.ok()?
    }
}
