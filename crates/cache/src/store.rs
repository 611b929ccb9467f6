//! Blobs and results as coordinators and agents use them.

use crate::packed::Packed;
use crate::disk_cache::{Area, DiskCache};
use bytes::Bytes;
use kfarm_proto::{ActionResult, Check, Digest, Failure, KnownFrontends};
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How many states of its headers are remembered for one source.
const MAX_FRONTENDS: usize = 8;

/// Clones share their contents.
#[derive(Clone)]
pub struct Store {
    cache: Option<DiskCache>,
    memory: Option<Arc<Mutex<Memory>>>,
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
    /// For one command or one job. Everything stays in memory, so a cache that is full or damaged fails nothing.
    pub fn local(cache: Option<DiskCache>) -> Self {
        Self { cache, memory: Some(Arc::default()) }
    }

    /// For a service. Everything goes to the cache, where others find it.
    pub fn shared(cache: DiskCache) -> Self {
        Self { cache: Some(cache), memory: None }
    }

    fn memory(&self) -> Option<MutexGuard<'_, Memory>> {
        Some(self.memory.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A local store keeps the blob in memory, until a result with it as its output is published.
    pub async fn put_blob(&self, contents: Bytes) -> Result<Digest, Failure> {
        let digest = Digest::of(&contents);
        if let Some(mut memory) = self.memory() {
            memory.blobs.insert(digest.clone(), contents);
            return Ok(digest);
        }
        if !self.has_blob(&digest).await {
            self.write_to_cache(&digest, contents).await.map_err(store_failure)?;
        }
        Ok(digest)
    }

    /// Takes a blob from the network into a local store, if it matches its digest.
    pub async fn accept(&self, blob: Packed) -> Result<(), Failure> {
        let contents = blob.unpack().await.ok_or_else(|| Failure::missing(&blob.digest))?;
        self.memory().map(|mut memory| memory.blobs.insert(blob.digest.clone(), contents));
        if let Some(cache) = &self.cache {
            // It can be downloaded again.
            let _ = cache.write_blob(blob).await;
        }
        Ok(())
    }

    async fn write_to_cache(&self, digest: &Digest, contents: Bytes) -> io::Result<()> {
        let Some(cache) = &self.cache else { return Ok(()) };
        cache.write_blob(Packed::new(digest.clone(), contents).await?).await
    }

    /// The blob that a message's field names.
    pub async fn blob(&self, digest: Option<&Digest>) -> Result<Bytes, Failure> {
        let digest = digest.filter(|digest| digest.is_well_formed());
        let digest = digest.ok_or_else(|| Failure::invalid("a message lacks the digest of a blob"))?;
        if let Some(contents) = self.memory().and_then(|memory| memory.blobs.get(digest).cloned()) {
            return Ok(contents);
        }
        let cache = self.cache.as_ref().ok_or_else(|| Failure::missing(digest))?;
        let (_, contents) =
            cache.read_blob(digest).await.map_err(store_failure)?.ok_or_else(|| Failure::missing(digest))?;
        self.memory().map(|mut memory| memory.blobs.insert(digest.clone(), contents.clone()));
        Ok(contents)
    }

    /// In a local store the blob then stays at hand, whatever happens to the cache.
    pub async fn has_blob(&self, digest: &Digest) -> bool {
        match (&self.memory, &self.cache) {
            (None, Some(cache)) => digest.is_well_formed() && cache.has_blob(digest).await.unwrap_or(false),
            _ => self.blob(Some(digest)).await.is_ok(),
        }
    }

    /// The action's result, if its output is there too.
    pub async fn result(&self, action: &Digest) -> Option<ActionResult> {
        if let Some(result) = self.memory().and_then(|memory| memory.results.get(action).cloned()) {
            return Some(result);
        }
        let result: ActionResult = self.cache.as_ref()?.read_record(Area::Results, action).await?;
        self.has_blob(result.output.as_ref()?).await.then_some(result)
    }

    pub async fn known_frontends(&self, key: &Digest) -> KnownFrontends {
        let Some(cache) = &self.cache else { return KnownFrontends::default() };
        cache.read_record(Area::Frontends, key).await.unwrap_or_default()
    }

    /// Adds a result to those under the key, if it is one that can be repeated. Two writers at once may lose one.
    pub async fn remember_frontends(&self, key: &Digest, result: &ActionResult) {
        let Some(cache) = self.cache.as_ref().filter(|_| result.checks().any(|check| check == Check::Repeatable))
        else {
            return;
        };
        let older = self.known_frontends(key).await.results.into_iter().filter(|old| old.output != result.output);
        let results = [result.clone()].into_iter().chain(older).take(MAX_FRONTENDS).collect();
        if let Err(error) = cache.write_record(Area::Frontends, key, &KnownFrontends { results }).await {
            tracing::warn!("cannot keep a result: {error}");
        }
    }

    /// Records a result whose output the store already holds. A result that cannot be shelved is still good.
    pub async fn publish(&self, action: &Digest, result: &ActionResult) -> Result<(), Failure> {
        let output = result.output.as_ref().ok_or_else(|| Failure::invalid("a result has no output"))?;
        if self.memory.is_some() {
            let contents = self.blob(Some(output)).await?;
            self.memory().map(|mut memory| memory.results.insert(action.clone(), result.clone()));
            let _ = self.write_to_cache(output, contents).await;
        } else if !self.has_blob(output).await {
            return Err(Failure::missing(output));
        }
        if let Some(cache) = &self.cache
            && let Err(error) = cache.write_record(Area::Results, action, result).await
        {
            tracing::warn!("cannot keep a result: {error}");
        }
        Ok(())
    }
}
