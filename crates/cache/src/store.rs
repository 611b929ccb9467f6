//! Blobs and results as coordinators and agents use them.

use crate::disk_cache::{Area, DiskCache};

use crate::packed::Packed;
use crate::shared::SharedStore;
use bytes::Bytes;
use kfarm_proto::{ActionResult, Check, Digest, Failure, SharedEntry};
use kfarm_telemetry::OrLog;
use parking_lot::{Mutex, MutexGuard};
use prost::Message;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

/// A smaller output shares its result's file, since a cluster's file system has a quota on files.
const MAX_FRAME_IN_RECORD: usize = 256 << 10;

/// Clones share their contents.
#[derive(Clone)]
pub struct Store {
    cache: Option<DiskCache>,
    memory: Option<Arc<Mutex<Memory>>>,
    /// A launcher's results are looked for in these too, and written to them.
    behind: Arc<[SharedStore]>,
}

#[derive(Default)]
struct Memory {
    blobs: HashMap<Digest, Bytes>,
    results: HashMap<Digest, ActionResult>,
}

fn store_failure(error: io::Error) -> Failure {
    Failure::environment(format!("the store failed: {error}"))
}

impl Store {
    /// The store of one command or one job. Everything stays in memory, so a cache that is full or
    /// damaged fails nothing.
    pub fn local(cache: Option<DiskCache>) -> Self {
        Self {
            cache,
            memory: Some(Arc::default()),
            behind: Arc::default(),
        }
    }

    pub fn in_front_of(self, behind: Arc<[SharedStore]>) -> Self {
        Self { behind, ..self }
    }

    /// The store of a service. Everything goes to the cache, where others find it.
    pub fn shared(cache: DiskCache) -> Self {
        Self {
            cache: Some(cache),
            memory: None,
            behind: Arc::default(),
        }
    }

    fn memory(&self) -> Option<MutexGuard<'_, Memory>> {
        Some(self.memory.as_ref()?.lock())
    }

    /// A local store keeps the blob in memory, until a result with it as its output is published.
    pub async fn put_blob(&self, contents: Bytes) -> Result<Digest, Failure> {
        let digest = Digest::of(&contents);
        if let Some(mut memory) = self.memory() {
            memory.blobs.insert(digest.clone(), contents);
            return Ok(digest);
        }
        if let Some(cache) = &self.cache
            && !self.has_blob(&digest).await
        {
            let packed = Packed::new(digest.clone(), contents).await?;
            cache.write_blob(packed).await.map_err(store_failure)?;
        }
        Ok(digest)
    }

    /// Takes a blob from the network into a local store, if it matches its digest.
    pub async fn accept(&self, blob: Packed) -> Result<(), Failure> {
        let contents = blob
            .unpack()
            .await
            .ok_or_else(|| Failure::missing(&blob.digest))?;
        if let Some(mut memory) = self.memory() {
            memory.blobs.insert(blob.digest.clone(), contents);
        }
        if let Some(cache) = &self.cache {
            // After an error, the blob is downloaded again next time.
            cache
                .write_blob(blob)
                .await
                .or_log("cannot keep a download");
        }
        Ok(())
    }

    /// The blob that a message's field names.
    pub async fn blob(&self, digest: Option<&Digest>) -> Result<Bytes, Failure> {
        let digest = digest.filter(|digest| digest.is_well_formed());
        let digest =
            digest.ok_or_else(|| Failure::invalid("a message lacks the digest of a blob"))?;
        if let Some(contents) = self
            .memory()
            .and_then(|memory| memory.blobs.get(digest).cloned())
        {
            return Ok(contents);
        }
        let cache = self
            .cache
            .as_ref()
            .ok_or_else(|| Failure::missing(digest))?;
        let found = match self.memory {
            Some(_) => cache.read_blob(digest).await,
            None => cache.read_expected_blob(digest).await,
        };
        let (_, contents) = found
            .map_err(store_failure)?
            .ok_or_else(|| Failure::missing(digest))?;
        if let Some(mut memory) = self.memory() {
            memory.blobs.insert(digest.clone(), contents.clone());
        }
        Ok(contents)
    }

    /// In a local store the blob then stays at hand, whatever happens to the cache.
    pub async fn has_blob(&self, digest: &Digest) -> bool {
        match (&self.memory, &self.cache) {
            (None, Some(cache)) => {
                digest.is_well_formed()
                    && cache
                        .has_blob(digest)
                        .await
                        .or_log("cannot look for a blob")
                        == Some(true)
            }
            _ => self.blob(Some(digest)).await.is_ok(),
        }
    }

    /// The action's result, if its output is there too.
    pub async fn result(&self, action: &Digest) -> Option<ActionResult> {
        if let Some(result) = self.own_result(action).await {
            return Some(result);
        }
        for store in self.behind.iter() {
            if let Some(entry) = store.entry(action).await
                && let Ok(result) = ActionResult::decode(entry.record.clone())
                && let Some(output) = &result.output
                && let Some(contents) = store.blob(&entry, output).await
            {
                tracing::debug!("{} has the result of {}", store.name, action.short());
                self.put_blob(contents).await.ok()?;
                return self.keep(action, &result).await.ok().map(|()| result);
            }
        }
        None
    }

    async fn own_result(&self, action: &Digest) -> Option<ActionResult> {
        if let Some(result) = self
            .memory()
            .and_then(|memory| memory.results.get(action).cloned())
        {
            return Some(result);
        }
        let mut result: ActionResult = self
            .cache
            .as_ref()?
            .read_record(Area::Results, action)
            .await?;
        let packed = Packed {
            digest: result.output.clone()?,
            frame: std::mem::take(&mut result.packed_output),
        };
        if !packed.frame.is_empty()
            && let Some(contents) = packed.unpack().await
            && let Some(mut memory) = self.memory()
        {
            memory.blobs.insert(packed.digest.clone(), contents);
        }
        self.has_blob(&packed.digest).await.then_some(result)
    }

    pub async fn forget(&self, action: &Digest) {
        if let Some(mut memory) = self.memory() {
            memory.results.remove(action);
        }
        if let Some(cache) = &self.cache {
            cache.remove_record(Area::Results, action).await;
        }
    }

    /// Adds a result to a farm's manifest, if the same frontends would give it again.
    pub async fn remember_frontends(&self, key: &Digest, result: &ActionResult) {
        if let Some(cache) = &self.cache
            && result.checks().any(|check| check == Check::Repeatable)
            && let Some(output) = result.output.clone()
            && let Err(error) = cache.add_to_manifest(key, output).await
        {
            tracing::warn!("cannot keep a result: {error}");
        }
    }

    /// Returns the frame of a small output, for its record. A larger one is written as a blob.
    async fn keep_output(&self, digest: &Digest, contents: Bytes) -> io::Result<Bytes> {
        let Some(cache) = &self.cache else {
            return Ok(Bytes::new());
        };
        let packed = Packed::new(digest.clone(), contents).await?;
        if packed.frame.len() <= MAX_FRAME_IN_RECORD {
            return Ok(packed.frame);
        }
        cache.write_blob(packed).await.map(|()| Bytes::new())
    }

    /// Records a result whose output the store already holds. A result that cannot be written to
    /// the cache is still good.
    pub async fn publish(&self, action: &Digest, result: &ActionResult) -> Result<(), Failure> {
        self.keep(action, result).await?;
        for store in self.behind.iter().filter(|store| store.takes_entries()) {
            let mut entry = SharedEntry {
                record: result.encode_to_vec().into(),
                ..SharedEntry::default()
            };
            let output = self.blob(result.output.as_ref()).await?;
            if store.add_blob(&mut entry, output).await.is_ok() {
                store
                    .write(action, &entry)
                    .await
                    .or_log("cannot share a result");
            }
        }
        Ok(())
    }

    async fn keep(&self, action: &Digest, result: &ActionResult) -> Result<(), Failure> {
        let output = result
            .output
            .as_ref()
            .ok_or_else(|| Failure::invalid("a result has no output"))?;
        let mut record = result.clone();
        if self.memory.is_some() {
            let contents = self.blob(Some(output)).await?;
            if let Some(mut memory) = self.memory() {
                memory.results.insert(action.clone(), result.clone());
            }
            record.packed_output = self
                .keep_output(output, contents)
                .await
                .or_log("cannot keep an output")
                .unwrap_or_default();
        } else if !self.has_blob(output).await {
            return Err(Failure::missing(output));
        }
        if let Some(cache) = &self.cache
            && let Err(error) = cache.write_record(Area::Results, action, &record).await
        {
            tracing::warn!("cannot keep a result: {error}");
        }
        Ok(())
    }
}
