//! What is counted of compiles, links and the farm.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

const MAX_RECENT: usize = 10;

/// The field names are those of `kfarm stats --json` and of the stored file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    /// Offload compiles that reached kfarm, however they ended.
    pub compiles: u64,
    /// Compiles that ended in an error from a frontend or a backend, a limit or strict mode.
    pub failures: u64,
    /// Offload compiles whose object came from the source manifest.
    pub source_hits: u64,
    /// Links whose device LTO kfarm ran, once for each architecture. Their kernels and pieces count
    /// below.
    pub lto_links: u64,
    /// Kernels, counted once for each architecture.
    pub kernels: u64,
    /// Kernels whose piece came from the cache.
    pub hits: u64,
    pub pieces: u64,
    pub piece_hits: u64,
    /// Pieces that an agent compiled. The rest were hits, or equal to one of these.
    pub pieces_compiled: u64,
    pub host_hits: u64,
    /// The time that tools had worked on the results that were reused.
    pub time_saved_seconds: f64,
    /// Commands that the stock compiler took over, by reason.
    pub fallbacks: BTreeMap<String, u64>,
    /// Modules that were not safe to split, by reason.
    pub whole_modules: BTreeMap<String, u64>,
    /// Pieces that needed a repair, by its construct.
    pub repairs: BTreeMap<String, u64>,
    /// Files that are cached whole, in any language: those that came from the source manifest, and
    /// those that had to be compiled.
    pub plain_hits: u64,
    pub plain_misses: u64,
    /// Plain misses whose object came from a farm.
    pub plain_compiles: u64,
    /// Commands with a hit that was made afresh and compared, and those of them with one that differed.
    pub checked_hits: u64,
    pub wrong_hits: u64,
    /// Cached steps of every kind that were found, and that had to run.
    pub step_hits: BTreeMap<String, u64>,
    pub step_misses: BTreeMap<String, u64>,
    /// Files whose outputs came from a shared store or a farm's entries. They count as hits above.
    pub remote_hits: u64,
    /// Entries that were written to those.
    pub remote_writes: u64,
    /// Commands that a shared store has failed, by store.
    pub remote_errors: BTreeMap<String, u64>,
    /// Calls to a farm that gave a result.
    pub farm_requests: u64,
    /// Actions that the farm's agents ran for those calls.
    pub farm_jobs: u64,
    /// Sources whose frontends came from the farm's manifest.
    pub farm_source_hits: u64,
    /// Sources whose frontends ran on an agent.
    pub farm_frontends: u64,
    /// Frontends that had to run again, since the agent saw other files.
    pub farm_frontends_rejected: u64,
    /// Compiles that an agent ran again, since it lacked a file.
    pub farm_retries: u64,
    /// Compiles and steps of nvcc's that ran here although there is a farm, by reason.
    pub stayed_here: BTreeMap<String, u64>,
    /// Sources and headers that were uploaded, since the farm lacked them.
    pub farm_files_sent: u64,
    /// Pieces that an agent had loaded through the CUDA driver.
    pub pieces_checked_on_gpu: u64,
    /// Commands for which this machine took over from a farm, by reason.
    pub takeovers: BTreeMap<String, u64>,
    /// The latest fallbacks, whole modules, takeovers and compiles that stayed here, oldest first.
    pub recent: Vec<Incident>,
    /// Compiles whose result the source manifest did not get, by reason.
    pub uncached: BTreeMap<String, u64>,
    /// The latest of those, oldest first.
    pub recent_uncached: Vec<Incident>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    /// The source file, or the command where kfarm could not tell.
    pub subject: String,
    pub reason: String,
    pub message: String,
}

impl Incident {
    /// Counts an incident in `counts`, and returns it.
    pub fn count(
        counts: &mut BTreeMap<String, u64>,
        subject: impl fmt::Display,
        reason: &str,
        message: impl fmt::Display,
    ) -> Self {
        *counts.entry(reason.to_owned()).or_default() += 1;
        Self {
            subject: subject.to_string(),
            reason: reason.to_owned(),
            message: message.to_string(),
        }
    }
}

impl Stats {
    /// Files of any kind whose outputs came from the source manifest.
    pub fn file_hits(&self) -> u64 {
        self.source_hits + self.plain_hits
    }

    /// Files that the source manifest lacked, with those that then failed. A fallback that was cached whole is a plain miss.
    pub fn file_misses(&self) -> u64 {
        let others = self.source_hits + self.fallbacks.values().sum::<u64>();
        self.compiles.saturating_sub(others) + self.plain_misses
    }

    pub fn add(&mut self, more: &Self) {
        self.compiles += more.compiles;
        self.failures += more.failures;
        self.source_hits += more.source_hits;
        self.lto_links += more.lto_links;
        self.checked_hits += more.checked_hits;
        self.wrong_hits += more.wrong_hits;
        self.plain_hits += more.plain_hits;
        self.plain_misses += more.plain_misses;
        self.farm_source_hits += more.farm_source_hits;
        self.kernels += more.kernels;
        self.hits += more.hits;
        self.pieces += more.pieces;
        self.piece_hits += more.piece_hits;
        self.pieces_compiled += more.pieces_compiled;
        self.host_hits += more.host_hits;
        self.plain_compiles += more.plain_compiles;
        self.remote_hits += more.remote_hits;
        self.remote_writes += more.remote_writes;
        self.farm_requests += more.farm_requests;
        self.farm_jobs += more.farm_jobs;
        self.farm_frontends += more.farm_frontends;
        self.farm_frontends_rejected += more.farm_frontends_rejected;
        self.farm_retries += more.farm_retries;
        self.farm_files_sent += more.farm_files_sent;
        self.pieces_checked_on_gpu += more.pieces_checked_on_gpu;
        self.time_saved_seconds =
            ((self.time_saved_seconds + more.time_saved_seconds) * 1e3).round() / 1e3;
        for (counts, more) in [
            (&mut self.fallbacks, &more.fallbacks),
            (&mut self.whole_modules, &more.whole_modules),
            (&mut self.repairs, &more.repairs),
            (&mut self.takeovers, &more.takeovers),
            (&mut self.uncached, &more.uncached),
            (&mut self.stayed_here, &more.stayed_here),
            (&mut self.remote_errors, &more.remote_errors),
            (&mut self.step_hits, &more.step_hits),
            (&mut self.step_misses, &more.step_misses),
        ] {
            for (reason, count) in more.iter() {
                *counts.entry(reason.clone()).or_default() += count;
            }
        }
        add_recent(&mut self.recent, &more.recent);
        add_recent(&mut self.recent_uncached, &more.recent_uncached);
    }
}

fn add_recent(recent: &mut Vec<Incident>, more: &[Incident]) {
    recent.retain(|incident| !more.contains(incident));
    recent.extend_from_slice(more);
    recent.drain(..recent.len().saturating_sub(MAX_RECENT));
}

impl fmt::Display for Incident {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{}: {} [{}]", self.subject, self.message, self.reason);
        // A file's name must not be able to drive the terminal.
        out.write_str(&line.replace(char::is_control, "?"))
    }
}
