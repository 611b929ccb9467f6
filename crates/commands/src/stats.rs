//! `kfarm stats`: the counters and the cache's size.

use kfarm_cache::Amount;
use kfarm_telemetry::stats::Stats;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// The field names are those of `kfarm stats --json`.
#[derive(Serialize)]
pub struct Report {
    file_hits: u64,
    file_misses: u64,
    cache_bytes: u64,
    cache_files: u64,
    max_cache_bytes: u64,
    #[serde(flatten)]
    stats: Stats,
}

fn size(bytes: u64) -> String {
    let mebibytes = bytes as f64 / f64::from(1 << 20);
    if mebibytes < 1024.0 {
        format!("{mebibytes:.1} MiB")
    } else {
        format!("{:.1} GiB", mebibytes / 1024.0)
    }
}

impl Report {
    pub fn new(stats: Stats, held: Amount, max_cache_bytes: u64) -> Self {
        Self {
            file_hits: stats.file_hits(),
            file_misses: stats.file_misses(),
            cache_bytes: held.bytes,
            cache_files: held.files,
            max_cache_bytes,
            stats,
        }
    }

    /// The rows that a user of ccache looks for.
    fn headline(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = self.file_hits + self.file_misses;
        let share = (self.file_hits * 100).checked_div(files).unwrap_or(0);
        row(
            out,
            "hits",
            format!("{} of {files} files ({share}%)", self.file_hits),
        )?;
        row(out, "misses", self.file_misses)?;
        let (held, limit) = (size(self.cache_bytes), size(self.max_cache_bytes));
        row(
            out,
            "cache size",
            format!("{held} of {limit}, in {} files", self.cache_files),
        )?;
        row(
            out,
            "time saved",
            format!("{:.1} s", self.stats.time_saved_seconds),
        )?;
        writeln!(out)
    }
}

fn row(out: &mut fmt::Formatter<'_>, title: &str, value: impl fmt::Display) -> fmt::Result {
    writeln!(out, "{title:<18}{value}")
}

/// The row of hits that follows a row of totals.
fn hits_row(out: &mut fmt::Formatter<'_>, hits: u64, all: u64) -> fmt::Result {
    match (hits * 100).checked_div(all) {
        Some(share) => row(out, "  hits", format!("{hits} ({share}%)")),
        None => row(out, "  hits", hits),
    }
}

fn rows_by_reason(
    out: &mut fmt::Formatter<'_>,
    title: &str,
    counts: &BTreeMap<String, u64>,
) -> fmt::Result {
    row(out, title, counts.values().sum::<u64>())?;
    for (reason, count) in counts {
        writeln!(out, "  {reason}: {count}")?;
    }
    Ok(())
}

fn farm_rows(out: &mut fmt::Formatter<'_>, stats: &Stats) -> fmt::Result {
    let Stats {
        farm_frontends,
        farm_frontends_rejected,
        ..
    } = stats;
    row(out, "jobs on the farm", stats.farm_jobs)?;
    row(
        out,
        "  frontends",
        format!("{farm_frontends} ({farm_frontends_rejected} more saw other files)"),
    )?;
    row(out, "  plain files", stats.plain_compiles)?;
    row(out, "files sent", stats.farm_files_sent)?;
    row(out, "farm source hits", stats.farm_source_hits)?;
    row(out, "checked on a GPU", stats.pieces_checked_on_gpu)
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline(out)?;
        let stats = &self.stats;
        row(out, "compiles", stats.compiles)?;
        hits_row(out, stats.source_hits, stats.compiles)?;
        row(out, "  failed", stats.failures)?;
        row(out, "kernels", stats.kernels)?;
        hits_row(out, stats.hits, stats.kernels)?;
        row(out, "pieces", stats.pieces)?;
        hits_row(out, stats.piece_hits, stats.pieces)?;
        row(out, "  compiled", stats.pieces_compiled)?;
        row(out, "host code hits", stats.host_hits)?;
        let plain = stats.plain_hits + stats.plain_misses;
        row(out, "plain files", plain)?;
        hits_row(out, stats.plain_hits, plain)?;
        row(out, "device LTO links", stats.lto_links)?;

        if stats.checked_hits > 0 {
            row(out, "checked hits", stats.checked_hits)?;
            row(out, "  wrong", stats.wrong_hits)?;
        }
        let has_farm = stats.farm_requests > 0 || !stats.takeovers.is_empty();
        if has_farm {
            farm_rows(out, stats)?;
        }
        rows_by_reason(out, "fallbacks", &stats.fallbacks)?;
        rows_by_reason(out, "whole modules", &stats.whole_modules)?;
        if !stats.uncached.is_empty() {
            rows_by_reason(out, "not cached", &stats.uncached)?;
        }
        if !stats.repairs.is_empty() {
            rows_by_reason(out, "repairs", &stats.repairs)?;
        }
        if has_farm {
            rows_by_reason(out, "takeovers", &stats.takeovers)?;
        }
        if !stats.recent.is_empty() || !stats.recent_uncached.is_empty() {
            writeln!(out, "recent reasons")?;
        }
        for incident in stats.recent.iter().chain(&stats.recent_uncached) {
            writeln!(out, "  {incident}")?;
        }
        Ok(())
    }
}
