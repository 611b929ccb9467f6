//! A manifest: the names of a step's latest results, newest first. Each result is a blob, and counts only where
//! the snapshot of its inputs holds.

use crate::disk_cache::{Area, DiskCache};
use kfarm_proto::{Digest, Manifest};
use std::io;

/// How many states of its inputs are remembered for one step.
const MAX_RESULTS: usize = 8;

impl DiskCache {
    pub async fn manifest(&self, key: &Digest) -> Vec<Digest> {
        let record: Option<Manifest> = self.read_record(Area::Manifests, key).await;
        record.unwrap_or_default().results
    }

    /// Two writers at once may lose one result, which costs only a later hit.
    pub async fn add_to_manifest(&self, key: &Digest, result: Digest) -> io::Result<()> {
        let mut results = self.manifest(key).await;
        results.retain(|old| *old != result);
        results.insert(0, result);
        results.truncate(MAX_RESULTS);
        self.write_record(Area::Manifests, key, &Manifest { results })
            .await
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
