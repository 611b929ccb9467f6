//! A manifest: the names of a step's latest results, newest first. Each result is a blob, and counts only where
//! the snapshot of its inputs holds.

use crate::disk_cache::{Area, DiskCache};
use kfarm_proto::{Digest, Manifest};
use std::io;

/// How many states of its inputs are remembered for one step.
const MAX_RESULTS: usize = 8;

/// A manifest with one more result.
pub fn with_newest(mut results: Vec<Digest>, result: Digest) -> Manifest {
    results.retain(|old| *old != result);
    results.insert(0, result);
    results.truncate(MAX_RESULTS);
    Manifest { results }
}

impl DiskCache {
    pub async fn manifest(&self, key: &Digest) -> Vec<Digest> {
        let record: Option<Manifest> = self.read_record(Area::Manifests, key).await;
        record.unwrap_or_default().results
    }

    /// Two writers at once may lose one result, which costs only a later hit.
    pub async fn add_to_manifest(&self, key: &Digest, result: Digest) -> io::Result<()> {
        let manifest = with_newest(self.manifest(key).await, result);
        self.write_record(Area::Manifests, key, &manifest).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_newest_results_are_kept_once_each() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (DiskCache::in_folder(folder.path()), Digest::of(b"key"));
        for number in (0..10).chain([5]) {
            cache
                .add_to_manifest(&key, Digest::of(&[number]))
                .await
                .unwrap();
        }
        let newest_first = [5, 9, 8, 7, 6, 4, 3, 2].map(|number| Digest::of(&[number]));
        assert_eq!(cache.manifest(&key).await, newest_first);
    }
}
