//! The source manifest: a unit's outputs, found by its flags and by the files that it read, with no compiler started.

pub mod explain;
mod identity;
mod memo;

pub(crate) use identity::identify;
pub(crate) use memo::{DriverRun, DriverCache};

use crate::outputs::Destination;
use crate::session::Session;
use crate::stats::StatsDelta;
use crate::unit::Compiled;
use kfarm_agent::facts;
use kfarm_cache::{Area, DiskCache};
use kfarm_proto::{Digest, Facts, Identity, Manifest, ManifestEntry};
use prost::Message;
use std::path::Path;

/// How many states of its headers are remembered for one source.
const MAX_ENTRIES: usize = 8;

/// One source under one identity.
pub(crate) struct ManifestLookup<'a> {
    cache: &'a DiskCache,
    source: &'a Path,
    key: Digest,
    /// What the source held when the key was made.
    contents: Digest,
}

async fn blob(cache: &DiskCache, digest: Option<&Digest>) -> Option<Vec<u8>> {
    Some(cache.read_blob(digest.filter(|digest| digest.is_well_formed())?).await.ok()??.1.into())
}

async fn message<M: Message + Default>(cache: &DiskCache, digest: Option<&Digest>) -> Option<M> {
    M::decode(&blob(cache, digest).await?[..]).ok()
}

impl<'a> ManifestLookup<'a> {
    /// `None` where there is no manifest to use.
    pub fn new(session: &'a Session<'a>, identity: &Digest, source: &'a Path) -> Option<Self> {
        let cache = session.cache.as_ref().filter(|_| session.settings.manifest)?;
        let contents = facts::digest_of(source)?;
        Some(Self { cache, source, key: Digest::of_all([identity, &contents]), contents })
    }

    async fn entries(&self) -> Vec<ManifestEntry> {
        self.cache.read_record::<Manifest>(Area::Manifests, &self.key).await.unwrap_or_default().entries
    }

    async fn try_entry(&self, entry: &ManifestEntry) -> Option<Compiled> {
        let facts: Facts = message(self.cache, entry.facts.as_ref()).await?;
        facts::hold(&facts, Path::new(".")).then_some(())?;
        let split_debug = match &entry.split_debug {
            Some(digest) => Some(blob(self.cache, Some(digest)).await?),
            None => None,
        };
        Some(Compiled {
            object: blob(self.cache, entry.object.as_ref()).await?,
            split_debug,
            depfiles: entry.depfiles.iter().map(|depfile| depfile.to_vec()).collect(),
            diagnostics: entry.diagnostics.to_vec(),
            delta: StatsDelta::of_hit(self.source, entry),
            ..Compiled::default()
        })
    }

    pub async fn find(&self, to: &Destination) -> Option<Compiled> {
        for entry in self.entries().await {
            if (to.depfile.is_none() || entry.lists_system_headers == to.lists_system_headers)
                && let Some(compiled) = self.try_entry(&entry).await
            {
                let touch = async { crate::trace::note_hit(self.cache, entry.report.as_ref()?).await };
                futures::join!(touch, explain::note_hit(self.cache, to, &entry));
                return Some(compiled);
            }
        }
        None
    }

    /// Makes an entry for `-MD` serve `-MMD` too, or the other way round. `depfiles` runs only if there is one.
    pub async fn adapt(&self, to: &Destination, depfiles: impl Future<Output = Option<Vec<Vec<u8>>>>) -> Option<()> {
        for entry in self.entries().await {
            if entry.lists_system_headers != to.lists_system_headers && self.try_entry(&entry).await.is_some() {
                let depfiles = depfiles.await?.into_iter().map(Into::into).collect();
                // The files must not have changed meanwhile.
                self.try_entry(&entry).await?;
                return self
                    .add(ManifestEntry { depfiles, lists_system_headers: to.lists_system_headers, ..entry })
                    .await;
            }
        }
        None
    }

    /// Keeps the outputs if they can be repeated, and notes why the compile was needed. A full or read-only cache
    /// costs only the next hit.
    pub async fn keep(&self, identity: &Identity, to: &Destination, compiled: &Compiled, millis: u64) -> Option<()> {
        let facts = compiled.facts.as_ref()?;
        let entry = ManifestEntry {
            facts: Some(self.cache.keep_blob(facts.encode_to_vec().into()).await.ok()?),
            identity: Some(self.cache.keep_blob(identity.encode_to_vec().into()).await.ok()?),
            object: Some(Digest::of(&compiled.object)),
            split_debug: compiled.split_debug.as_deref().map(Digest::of),
            depfiles: compiled.depfiles.iter().map(|depfile| depfile.clone().into()).collect(),
            lists_system_headers: to.lists_system_headers,
            diagnostics: compiled.diagnostics.clone().into(),
            report: compiled.report.clone(),
            ..compiled.delta.for_manifest(millis)
        };
        explain::note_miss(self.cache, to, &entry, identity, compiled).await;
        let read_this_source = facts
            .files
            .iter()
            .any(|file| facts::path_of(&file.path) == self.source && file.digest.as_ref() == Some(&self.contents));
        if !facts.unrepeatable.is_empty() || !read_this_source {
            return None;
        }
        for output in [&compiled.object].into_iter().chain(&compiled.split_debug) {
            self.cache.keep_blob(output.clone().into()).await.ok()?;
        }
        self.add(entry).await
    }

    async fn add(&self, entry: ManifestEntry) -> Option<()> {
        let is_other =
            |old: &ManifestEntry| (&old.facts, old.lists_system_headers) != (&entry.facts, entry.lists_system_headers);
        let older: Vec<ManifestEntry> =
            self.entries().await.into_iter().filter(is_other).take(MAX_ENTRIES - 1).collect();
        let manifest = Manifest { entries: [entry].into_iter().chain(older).collect() };
        self.cache.write_record(Area::Manifests, &self.key, &manifest).await.ok()
    }
}
