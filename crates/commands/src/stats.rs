//! `kfarm stats`: the counters as a table.

use kfarm_telemetry::stats::Stats;
use std::collections::BTreeMap;
use std::fmt;

pub struct Table<'a>(pub &'a Stats);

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

impl fmt::Display for Table<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = self.0;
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
        row(
            out,
            "time saved",
            format!("{:.1} s", stats.time_saved_seconds),
        )?;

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
