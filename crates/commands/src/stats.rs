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
}

/// Lines with a title, and a value beside it.
#[derive(Default)]
struct Table(String);

impl Table {
    fn row(&mut self, title: &str, value: impl fmt::Display) {
        self.0 += &format!("{title:<18}{value}\n");
    }

    fn with_hits(&mut self, title: &str, all: u64, hits: u64) {
        self.row(title, all);
        match (hits * 100).checked_div(all) {
            Some(share) => self.row("  hits", format!("{hits} ({share}%)")),
            None => self.row("  hits", hits),
        }
    }

    fn by_reason(&mut self, title: &str, counts: &BTreeMap<String, u64>) {
        self.row(title, counts.values().sum::<u64>());
        for (reason, count) in counts {
            self.0 += &format!("  {reason}: {count}\n");
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stats, mut table) = (&self.stats, Table::default());
        let (hits, files) = (self.file_hits, self.file_hits + self.file_misses);
        let share = (hits * 100).checked_div(files).unwrap_or(0);
        let (held, limit) = (size(self.cache_bytes), size(self.max_cache_bytes));
        let cache = format!("{held} of {limit}, in {} files", self.cache_files);
        table.row("hits", format!("{hits} of {files} files ({share}%)"));
        table.row("misses", self.file_misses);
        table.row("cache size", cache);
        table.row("time saved", format!("{:.1} s\n", stats.time_saved_seconds));

        table.with_hits("compiles", stats.compiles, stats.source_hits);
        table.row("  failed", stats.failures);
        table.with_hits("kernels", stats.kernels, stats.hits);
        table.with_hits("pieces", stats.pieces, stats.piece_hits);
        table.row("  compiled", stats.pieces_compiled);
        table.row("host code hits", stats.host_hits);
        let plain = stats.plain_hits + stats.plain_misses;
        table.with_hits("plain files", plain, stats.plain_hits);
        table.row("device LTO links", stats.lto_links);
        if stats.checked_hits > 0 {
            table.row("checked hits", stats.checked_hits);
            table.row("  wrong", stats.wrong_hits);
        }
        if stats.remote_hits + stats.remote_writes > 0 || !stats.remote_errors.is_empty() {
            table.row("remote hits", stats.remote_hits);
            table.row("remote writes", stats.remote_writes);
            table.by_reason("remote errors", &stats.remote_errors);
        }
        let has_farm =
            stats.farm_requests > 0 || !stats.takeovers.is_empty() || !stats.stayed_here.is_empty();
        if has_farm {
            let (ran, rejected) = (stats.farm_frontends, stats.farm_frontends_rejected);
            let frontends = format!("{ran} ({rejected} more saw other files)");
            table.row("jobs on the farm", stats.farm_jobs);
            table.row("  frontends", frontends);
            table.row("  plain files", stats.plain_compiles);
            table.row("files sent", stats.farm_files_sent);
            table.row("farm source hits", stats.farm_source_hits);
            table.row("checked on a GPU", stats.pieces_checked_on_gpu);
        }
        table.by_reason("fallbacks", &stats.fallbacks);
        table.by_reason("whole modules", &stats.whole_modules);
        for (title, counts) in [("not cached", &stats.uncached), ("repairs", &stats.repairs)] {
            if !counts.is_empty() {
                table.by_reason(title, counts);
            }
        }
        if has_farm {
            table.by_reason("takeovers", &stats.takeovers);
            table.by_reason("stayed here", &stats.stayed_here);
        }
        out.write_str(&table.0)?;
        if !stats.recent.is_empty() || !stats.recent_uncached.is_empty() {
            writeln!(out, "recent reasons")?;
        }
        let mut incidents = stats.recent.iter().chain(&stats.recent_uncached);
        incidents.try_for_each(|incident| writeln!(out, "  {incident}"))
    }
}
