//! Holds a cache to a size by removing what was used least recently.

use crate::disk_cache::{DiskCache, root};
use crate::usage::footprint;
use futures::{StreamExt, TryStreamExt};
use kfarm_telemetry::OrLog;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::Instant;

const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Other coordinators write to the same store, so it is measured this often whatever this one
/// wrote.
const MEASURE_EVERY: Duration = Duration::from_secs(300);

impl DiskCache {
    /// If the cache holds more than `limit` bytes, or its disk filled up first, frees a tenth more
    /// than it must. Returns what it then holds.
    pub async fn evict(&self, limit: u64) -> io::Result<u64> {
        self.usage.written.store(0, Relaxed);
        let ran_out = self.usage.ran_out.swap(false, Relaxed);
        let mut entries = self.backend.list(&root()).await?;
        let mut held: u64 = entries.iter().map(|entry| footprint(entry.size)).sum();
        if held <= limit && !ran_out {
            return Ok(held);
        }
        let goal = limit.min(held) / 10 * 9;
        entries.sort_by_key(|entry| entry.last_used);
        let mut victims = Vec::new();
        for entry in entries {
            if held <= goal {
                break;
            }
            held -= footprint(entry.size);
            victims.push(entry.name);
        }
        tracing::info!(
            "evicting {} entries, which leaves {} MiB",
            victims.len(),
            held >> 20
        );
        futures::stream::iter(victims)
            .map(Ok)
            .try_for_each_concurrent(16, |name| async move { self.backend.remove(&name).await })
            .await?;
        Ok(held)
    }

    /// Evicts at the end of a process that wrote a little. It does so by chance, about once for
    /// each twentieth of the limit that all such processes write. That needs no counter and no
    /// lock, which a cluster's file system may not have.
    pub async fn evict_now_and_then(&self, limit: u64) {
        let written = self.usage.written.load(Relaxed);
        if self.usage.ran_out.load(Relaxed) || written > fastrand::u64(..=limit / 20) {
            // After an error, a later process tries again.
            self.evict(limit).await.or_log("cannot evict");
        }
    }

    /// Evicts whenever that may be needed. Never returns.
    pub async fn keep_within(self, limit: u64) {
        loop {
            let held = self
                .evict(limit)
                .await
                .inspect_err(|error| tracing::warn!("cannot evict: {error}"))
                .unwrap_or(0);
            let measured = Instant::now();
            loop {
                tokio::time::sleep(CHECK_EVERY).await;
                let may_be_full = held + self.usage.written.load(Relaxed) > limit
                    || self.usage.ran_out.load(Relaxed);
                if may_be_full || measured.elapsed() >= MEASURE_EVERY {
                    break;
                }
            }
        }
    }
}
