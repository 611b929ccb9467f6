//! A manifest: the latest few results for one source and one set of flags, newest first.
//!
//! Each entry names a snapshot of the files that it was made from, and counts only where that
//! snapshot holds. A launcher keeps objects in manifests, and a farm keeps the modules of
//! frontends.

use crate::disk_cache::{Area, DiskCache};
use kfarm_proto::{ActionResult, Digest, KnownFrontends, ManifestEntry};
use std::io;
use std::marker::PhantomData;

/// How many states of its headers are remembered for one source.
const MAX_ENTRIES: usize = 8;

/// The message as which a kind of manifest is stored.
pub trait ManifestRecord: prost::Message + Default {
    type Entry;
    const AREA: Area;

    fn of_entries(entries: Vec<Self::Entry>) -> Self;
    fn into_entries(self) -> Vec<Self::Entry>;
    /// Whether a new entry makes an old one needless.
    fn replaces(new: &Self::Entry, old: &Self::Entry) -> bool;
}

pub struct Manifest<'a, R> {
    cache: &'a DiskCache,
    key: Digest,
    record: PhantomData<R>,
}

impl<'a, R: ManifestRecord> Manifest<'a, R> {
    pub fn new(cache: &'a DiskCache, key: Digest) -> Self {
        Self {
            cache,
            key,
            record: PhantomData,
        }
    }

    pub async fn entries(&self) -> Vec<R::Entry> {
        let record: Option<R> = self.cache.read_record(R::AREA, &self.key).await;
        record.unwrap_or_default().into_entries()
    }

    pub async fn clear(&self) {
        self.cache.remove_record(R::AREA, &self.key).await;
    }

    /// Two writers at once may lose one entry, which costs only a later hit.
    pub async fn add(&self, entry: R::Entry) -> io::Result<()> {
        let mut entries = self.entries().await;
        entries.retain(|old| !R::replaces(&entry, old));
        entries.insert(0, entry);
        entries.truncate(MAX_ENTRIES);
        self.cache
            .write_record(R::AREA, &self.key, &R::of_entries(entries))
            .await
    }
}

impl ManifestRecord for kfarm_proto::Manifest {
    type Entry = ManifestEntry;
    const AREA: Area = Area::Manifests;

    fn of_entries(entries: Vec<ManifestEntry>) -> Self {
        Self { entries }
    }

    fn into_entries(self) -> Vec<ManifestEntry> {
        self.entries
    }

    fn replaces(new: &ManifestEntry, old: &ManifestEntry) -> bool {
        new.facts == old.facts
            && new.diagnostics == old.diagnostics
            && new.lists_system_headers == old.lists_system_headers
    }
}

impl ManifestRecord for KnownFrontends {
    type Entry = ActionResult;
    const AREA: Area = Area::Frontends;

    fn of_entries(results: Vec<ActionResult>) -> Self {
        Self {
            results,
            ..Self::default()
        }
    }

    fn into_entries(self) -> Vec<ActionResult> {
        self.results
    }

    fn replaces(new: &ActionResult, old: &ActionResult) -> bool {
        new.output == old.output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `entry(n)` must differ for each `n`.
    async fn contract<R: ManifestRecord<Entry: PartialEq + std::fmt::Debug>>(
        entry: fn(Option<Digest>) -> R::Entry,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::in_folder(folder.path());
        let manifest = Manifest::<R>::new(&cache, Digest::of(b"key"));
        for number in (0..10).chain([5]) {
            manifest
                .add(entry(Some(Digest::of(&[number]))))
                .await
                .unwrap();
        }
        let newest_first =
            [5, 9, 8, 7, 6, 4, 3, 2].map(|number| entry(Some(Digest::of(&[number]))));
        assert_eq!(manifest.entries().await, newest_first);
    }

    #[tokio::test]
    async fn both_manifests_keep_the_newest_entries_once_each() {
        contract::<kfarm_proto::Manifest>(|facts| ManifestEntry {
            facts,
            ..Default::default()
        })
        .await;
        contract::<KnownFrontends>(|output| ActionResult {
            output,
            ..Default::default()
        })
        .await;
    }
}
