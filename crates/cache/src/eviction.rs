//! Holds a cache to a size and a number of files, by removing what was used least recently.

use crate::backend::Entry;
use crate::disk_cache::{DiskCache, is_own_name, root};
use crate::usage::Amount;
use futures::StreamExt;
use kfarm_telemetry::OrLog;
use std::io;
use std::ops::Add;
use std::time::Duration;
use tokio::time::Instant;

const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Other coordinators write to the same store, so it is measured this often whatever this one
/// wrote.
const MEASURE_EVERY: Duration = Duration::from_secs(300);

/// How many bytes, or how many files, an eviction leaves.
fn goal(held: u64, limit: u64, ran_out: bool) -> u64 {
    if held <= limit && !ran_out {
        return held;
    }
    limit.min(held) * 9 / 10
}

fn amount_of(entries: &[Entry]) -> Amount {
    let sizes = entries.iter().map(|entry| Amount::of_file(entry.size));
    sizes.fold(Amount::default(), Amount::add)
}

impl DiskCache {
    /// The folder may hold files of the user's too.
    async fn own_entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries = self.backend.list(&root()).await?;
        entries.retain(|entry| is_own_name(&entry.name));
        Ok(entries)
    }

    /// What the cache holds, as eviction counts it.
    pub async fn measure(&self) -> io::Result<Amount> {
        Ok(amount_of(&self.own_entries().await?))
    }

    /// If the cache holds more than `limit`, or its disk filled up first, frees a tenth more than it
    /// must. Returns what it then holds.
    pub async fn evict(&self, limit: Amount) -> io::Result<Amount> {
        let ran_out = std::mem::take(&mut *self.growth.lock()).ran_out;
        let mut entries = self.own_entries().await?;
        if !entries.is_empty() {
            self.backend.note_measurement().await;
        }
        let mut held = amount_of(&entries);
        if !held.exceeds(limit) && !ran_out {
            return Ok(held);
        }
        let goal = Amount {
            bytes: goal(held.bytes, limit.bytes, ran_out),
            files: goal(held.files, limit.files, ran_out),
        };
        entries.sort_by_key(|entry| entry.last_used);
        let mut oldest_first = entries.into_iter();
        let mut first_error = None;
        // Each round chooses enough entries, and the next makes up for those that cannot be
        // removed.
        while held.exceeds(goal) && oldest_first.len() > 0 {
            let mut victims = Vec::new();
            while held.exceeds(goal)
                && let Some(entry) = oldest_first.next()
            {
                held = held - Amount::of_file(entry.size);
                victims.push(entry);
            }
            tracing::info!(
                "evicting {} entries, which leaves {} MiB",
                victims.len(),
                held.bytes >> 20
            );
            let removals = victims
                .into_iter()
                .map(|entry| async move { (self.backend.remove(&entry.name).await, entry) });
            let mut removals = futures::stream::iter(removals).buffer_unordered(16);
            while let Some((removed, entry)) = removals.next().await {
                if let Err(error) = removed {
                    tracing::debug!("cannot evict {}: {error}", entry.name);
                    held = held + Amount::of_file(entry.size);
                    first_error.get_or_insert(error);
                }
            }
        }
        match first_error {
            Some(error) if held.exceeds(goal) => Err(error),
            _ => Ok(held),
        }
    }

    /// Evicts at the end of a process that wrote a little. It does so by chance, about once for
    /// each twentieth of the limit that all such processes write. That needs no counter and no
    /// lock, which a cluster's file system may not have.
    pub async fn evict_now_and_then(&self, limit: Amount) {
        let growth = *self.growth.lock();
        let threshold = Amount {
            bytes: fastrand::u64(..=limit.bytes / 20),
            files: fastrand::u64(..=limit.files / 20),
        };
        if growth.ran_out || growth.written.exceeds(threshold) {
            // After an error, a later process tries again.
            self.evict(limit).await.or_log("cannot evict");
        }
    }

    /// Evicts whenever that may be needed. Never returns.
    pub async fn keep_within(self, limit: Amount) {
        loop {
            let held = self
                .evict(limit)
                .await
                .inspect_err(|error| tracing::warn!("cannot evict: {error}"))
                .unwrap_or_default();
            let measured = Instant::now();
            loop {
                tokio::time::sleep(CHECK_EVERY).await;
                let growth = *self.growth.lock();
                let may_be_full = growth.ran_out || (held + growth.written).exceeds(limit);
                if may_be_full || measured.elapsed() >= MEASURE_EVERY {
                    break;
                }
            }
        }
    }
}
