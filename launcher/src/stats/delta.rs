//! What one compile adds to the statistics.

use super::{Incident, Stats};
use crate::error::Fallback;
use kfarm_proto::{KernelReport, ManifestEntry, ModuleResult, Origin, Outcome, PieceResult};
use kfarm_toolchain::Invocation;
use std::path::Path;

const SOURCE_EXTENSIONS: &[&str] = &["c", "C", "cc", "cp", "cpp", "cxx", "c++"];

/// A guess from the words alone.
pub(crate) fn source_of(command: &Invocation) -> Option<&Path> {
    let is_source =
        |path: &&Path| path.extension().is_some_and(|end| SOURCE_EXTENSIONS.iter().any(|known| end == *known));
    command.args.iter().map(Path::new).find(is_source)
}

#[derive(Default)]
pub(crate) struct StatsDelta {
    pub stats: Stats,
    /// Those of an object that did not come from the source manifest.
    pub kernels: Vec<KernelReport>,
    /// Set when kfarm made the object.
    source: Option<String>,
    has_host_code: bool,
}

impl StatsDelta {
    fn new() -> Self {
        Self { stats: Stats { compiles: 1, ..Stats::default() }, ..Self::default() }
    }

    pub fn add(&mut self, more: &Self) {
        self.stats.add(&more.stats);
        self.kernels.extend(more.kernels.iter().cloned());
    }

    pub fn of_farm(usage: Stats) -> Self {
        Self { stats: usage, ..Self::default() }
    }

    pub fn of_plain_compile(on_farm: bool) -> Self {
        Self::of_farm(Stats { plain_misses: 1, plain_compiles: on_farm.into(), ..Stats::default() })
    }

    /// For outputs that came from the source manifest.
    pub fn of_hit(source: &Path, entry: &ManifestEntry) -> Self {
        let ManifestEntry { kernels, pieces, .. } = *entry;
        let stats = Stats { time_saved_seconds: entry.millis as f64 / 1e3, ..Stats::default() };
        let stats = match entry.report {
            Some(_) => Stats {
                compiles: 1,
                source_hits: 1,
                host_hits: 1,
                kernels,
                hits: kernels,
                pieces,
                piece_hits: pieces,
                ..stats
            },
            None => Stats { plain_hits: 1, ..stats },
        };
        Self { stats, source: Some(source.display().to_string()), has_host_code: true, ..Self::default() }
    }

    /// The counts that a later hit is to add. `millis` is what the compile took, beside what it reused.
    pub fn for_manifest(&self, millis: u64) -> ManifestEntry {
        let millis = millis + (self.stats.time_saved_seconds * 1e3) as u64;
        ManifestEntry { kernels: self.stats.kernels, pieces: self.stats.pieces, millis, ..ManifestEntry::default() }
    }

    /// For one target of a link with device LTO.
    pub fn of_link(program: &Path, module: &ModuleResult) -> Self {
        let mut delta = Self::of_compile(program, None, std::slice::from_ref(module));
        (delta.stats.compiles, delta.stats.lto_links) = (0, 1);
        delta
    }

    pub fn of_failure() -> Self {
        let mut delta = Self::new();
        delta.stats.failures = 1;
        delta
    }

    pub fn of_fallback(command: &Invocation, fallback: &Fallback) -> Self {
        let subject = source_of(command).unwrap_or(&command.program).display().to_string();
        let mut delta = Self::new();
        delta.stats.fallbacks.insert(fallback.code.to_owned(), 1);
        delta.stats.recent.push(Incident {
            subject,
            reason: fallback.code.to_owned(),
            message: fallback.message.clone(),
        });
        delta
    }

    /// For a module that is one piece, and has no host code.
    pub fn of_module(file: &Path, outcome: Outcome, kernels: Vec<String>) -> Self {
        let pieces = vec![PieceResult { outcome: Some(outcome), kernels, ..PieceResult::default() }];
        Self::of_compile(file, None, &[ModuleResult { pieces, whole_reason: None }])
    }

    pub fn of_compile(source: &Path, host: Option<&Outcome>, modules: &[ModuleResult]) -> Self {
        let source = source.display().to_string();
        let mut stats = Self::new().stats;
        let pieces = || modules.iter().flat_map(|module| &module.pieces);
        for piece in pieces() {
            let origin = piece.outcome.as_ref().map(Outcome::origin);
            let (kernels, hit) = (piece.kernels.len() as u64, u64::from(origin == Some(Origin::Cache)));
            stats.kernels += kernels;
            stats.hits += hit * kernels;
            stats.pieces += 1;
            let repairs = piece.outcome.iter().flat_map(|outcome| &outcome.result).flat_map(|result| &result.repairs);
            for code in repairs.map(|repair| &repair.code).collect::<std::collections::BTreeSet<_>>() {
                *stats.repairs.entry(code.clone()).or_default() += 1;
            }
            stats.piece_hits += hit;
            stats.pieces_compiled += u64::from(origin == Some(Origin::Executed));
        }
        stats.host_hits = host.is_some_and(|host| host.origin() == Origin::Cache).into();
        let outcomes = pieces().filter_map(|piece| piece.outcome.as_ref()).chain(host);
        // Equal pieces would have been compiled once.
        let hits = outcomes.filter(|outcome| outcome.origin() == Origin::Cache).filter_map(|hit| hit.result.as_ref());
        let distinct: std::collections::HashMap<_, _> = hits.map(|hit| (&hit.output, hit.millis)).collect();
        stats.time_saved_seconds = distinct.values().sum::<u64>() as f64 / 1e3;
        for whole in modules.iter().filter_map(|module| module.whole_reason.as_ref()) {
            *stats.whole_modules.entry(whole.code.clone()).or_default() += 1;
            stats.recent.push(Incident {
                subject: source.clone(),
                reason: whole.code.clone(),
                message: whole.message.clone(),
            });
        }
        stats.recent.dedup();
        Self { stats, source: Some(source), has_host_code: host.is_some(), ..Self::default() }
    }

    /// The lines that `KFARM_VERBOSE` prints.
    pub fn summary(&self) -> impl Iterator<Item = String> {
        let Stats { kernels, hits, pieces, pieces_compiled, host_hits, .. } = self.stats;
        let host = match (self.has_host_code, host_hits) {
            (false, _) => "",
            (_, 0) => ", compiled the host code",
            _ => ", reused the host code",
        };
        let is_hit = self.stats.source_hits + self.stats.plain_hits > 0;
        let work = self.source.iter().map(move |source| {
            if is_hit {
                return format!("{source}: reused the object");
            }
            format!("{source}: reused {hits} of {kernels} kernels, compiled {pieces_compiled} of {pieces} pieces{host}")
        });
        let outcome = if self.source.is_some() { "not split" } else { "fell back" };
        let Stats { farm_requests, farm_jobs, farm_frontends, .. } = self.stats;
        let executor =
            (farm_requests > 0).then(|| format!("the farm ran {farm_jobs} jobs, {farm_frontends} of them frontends"));
        work.chain(executor).chain(self.stats.recent.iter().map(move |incident| format!("{outcome}: {incident}")))
    }
}
