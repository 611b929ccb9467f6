//! Holds a cache to a size by removing what was used least recently.

use crate::disk_cache::{DiskCache, is_own_name, root};
use crate::usage::footprint;
use futures::StreamExt;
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
        // The folder may hold files of the user's too.
        entries.retain(|entry| is_own_name(&entry.name));
        let mut held: u64 = entries.iter().map(|entry| footprint(entry.size)).sum();
        if held <= limit && !ran_out {
            return Ok(held);
        }
        let goal = limit.min(held) / 10 * 9;
        entries.sort_by_key(|entry| entry.last_used);
        let mut oldest_first = entries.into_iter();
        let mut first_error = None;
        // Each round chooses enough entries, and the next makes up for those that cannot be
        // removed.
        while held > goal && oldest_first.len() > 0 {
            let mut victims = Vec::new();
            while held > goal
                && let Some(entry) = oldest_first.next()
            {
                held -= footprint(entry.size);
                victims.push(entry);
            }
            tracing::info!(
                "evicting {} entries, which leaves {} MiB",
                victims.len(),
                held >> 20
            );
            let removals = victims
                .into_iter()
                .map(|entry| async move { (self.backend.remove(&entry.name).await, entry) });
            let mut removals = futures::stream::iter(removals).buffer_unordered(16);
            while let Some((removed, entry)) = removals.next().await {
                if let Err(error) = removed {
                    tracing::debug!("cannot evict {}: {error}", entry.name);
                    held += footprint(entry.size);
                    first_error.get_or_insert(error);
                }
            }
        }
        match first_error {
            Some(error) if held > goal => Err(error),
            _ => Ok(held),
        }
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
