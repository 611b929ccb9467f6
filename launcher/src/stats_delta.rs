//! What one compile or link adds to the statistics.

use crate::device_code::DeviceCode;
use crate::error::Fallback;
use kfarm_compiler::CommandLine;
use kfarm_inputs::Uncached;
use kfarm_proto::{KernelReport, Origin, StepResult};
use kfarm_telemetry::stats::{Incident, Stats};
use std::collections::{BTreeSet, HashMap};

use std::path::Path;
use std::time::Duration;

/// What a piece takes however small it is, in milliseconds. The stock compiler pays that once for a module, so it is no saving.
pub(crate) const DEVICE_PRICE: u64 = 120;
pub(crate) const HOST_PRICE: u64 = 30;

/// A quicker machine has a lower price.
pub(crate) fn less_price(millis: u64, price: u64) -> u64 {
    millis - price.min(millis / 2)
}

#[derive(Default)]
pub struct StatsDelta {
    pub(crate) stats: Stats,
    /// The kernels of an object that did not come from the source manifest.
    pub(crate) kernels: Vec<KernelReport>,
    /// The codes of the repairs that the code has, even if it was a hit.
    pub(crate) repairs: BTreeSet<String>,
    /// The source's name, if kfarm made its object.
    source: Option<String>,
    has_host_code: bool,
    /// Where a hit came from, unless that was this machine's cache.
    pub(crate) origin: Option<String>,
}

impl From<Stats> for StatsDelta {
    fn from(stats: Stats) -> Self {
        Self {
            stats,
            ..Self::default()
        }
    }
}

fn subject(command: &CommandLine) -> String {
    command
        .source()
        .as_ref()
        .unwrap_or(&command.stock.program)
        .display()
        .to_string()
}

impl StatsDelta {
    pub(crate) fn add(&mut self, more: &Self) {
        self.stats.add(&more.stats);
        self.kernels.extend(more.kernels.iter().cloned());
        self.repairs.extend(more.repairs.iter().cloned());
    }

    pub(crate) fn of_plain_compile(source: &Path, on_farm: bool) -> Self {
        let stats = Stats {
            plain_misses: 1,
            plain_compiles: on_farm.into(),
            ..Stats::default()
        };
        Self {
            source: Some(source.display().to_string()),
            ..Self::from(stats)
        }
    }

    /// Counts the compile as a hit, since the farm had all of its work from an earlier one.
    pub(crate) fn count_as_farm_hit(&mut self, saved: Duration) {
        let stats = &mut self.stats;
        stats.source_hits = stats.compiles;
        stats.plain_hits = std::mem::take(&mut stats.plain_misses);
        stats.plain_compiles = 0;
        stats.time_saved_seconds += saved.as_secs_f64();
        self.note_origin("the farm");
    }

    pub(crate) fn note_origin(&mut self, origin: impl std::fmt::Display) {
        self.stats.remote_hits = 1;
        self.origin = Some(origin.to_string());
    }

    pub(crate) fn is_hit(&self) -> bool {
        self.stats.file_hits() > 0
    }

    /// Whether any piece or the host's code had to be compiled.
    pub(crate) fn has_compiled(&self) -> bool {
        self.stats.piece_hits < self.stats.pieces || self.stats.host_hits == 0
    }

    /// Counts a compile whose result the source manifest does not get.
    pub(crate) fn note_uncached(&mut self, source: &Path, reason: &Uncached) {
        let Uncached { code, message } = reason;
        let incident = Incident::count(&mut self.stats.uncached, source.display(), code, message);
        self.stats.recent_uncached.push(incident);
    }

    /// For a compile that is left to the stock compiler.
    pub(crate) fn of_uncached(command: &CommandLine, reason: &Uncached) -> Self {
        let mut delta = Self::default();
        delta.note_uncached(subject(command).as_ref(), reason);
        delta
    }

    /// For a compile that no agent gets.
    pub(crate) fn of_stay(source: &Path, reason: &Uncached) -> Self {
        let mut stats = Stats::default();
        stats.recent = vec![Incident::count(
            &mut stats.stayed_here,
            source.display(),
            &reason.code,
            &reason.message,
        )];
        stats.into()
    }

    pub(crate) fn of_step(kind: &str, is_hit: bool) -> Self {
        let mut stats = Stats::default();
        let counts = if is_hit {
            &mut stats.step_hits
        } else {
            &mut stats.step_misses
        };
        counts.insert(kind.to_owned(), 1);
        stats.into()
    }

    /// For an offload source that is cached whole, and that kfarm is not meant to split.
    pub(crate) fn of_whole_module(
        command: &CommandLine,
        code: &str,
        message: impl std::fmt::Display,
    ) -> Self {
        let mut stats = Stats::default();
        let counts = &mut stats.whole_modules;
        stats.recent = vec![Incident::count(counts, subject(command), code, message)];
        stats.into()
    }

    /// For outputs that came from the source manifest.
    pub(crate) fn of_hit(source: &Path, entry: &StepResult) -> Self {
        let StepResult {
            kernels, pieces, ..
        } = *entry;
        let saved = Stats {
            time_saved_seconds: entry.millis as f64 / 1e3,
            ..Stats::default()
        };
        let has_device_code = entry.report.is_some();
        let stats = if has_device_code {
            Stats {
                compiles: 1,
                source_hits: 1,
                host_hits: 1,
                kernels,
                hits: kernels,
                pieces,
                piece_hits: pieces,
                ..saved
            }
        } else {
            Stats {
                plain_hits: 1,
                ..saved
            }
        };
        Self {
            source: Some(source.display().to_string()),
            has_host_code: true,
            repairs: entry.repairs.iter().cloned().collect(),
            ..Self::from(stats)
        }
    }

    /// Notes the counts that a later hit is to add.
    pub(crate) fn describe_in(&self, result: &mut StepResult) {
        result.kernels = self.stats.kernels;
        result.pieces = self.stats.pieces;
        result.millis += (self.stats.time_saved_seconds * 1e3) as u64;
        result.repairs = self.repairs.iter().cloned().collect();
    }

    /// For one architecture of a link with device LTO.
    pub(crate) fn of_link(program: &Path, code: &DeviceCode) -> Self {
        let mut delta = Self::of_compile(program, std::slice::from_ref(code));
        delta.stats.compiles = 0;
        delta.stats.lto_links = 1;
        delta
    }

    pub fn of_failure() -> Self {
        Self::from(Stats {
            compiles: 1,
            failures: 1,
            ..Stats::default()
        })
    }

    pub(crate) fn of_fallback(command: &CommandLine, fallback: &Fallback) -> Self {
        let mut stats = Stats {
            compiles: 1,
            ..Stats::default()
        };
        let Fallback { code, message, .. } = fallback;
        let incident = Incident::count(&mut stats.fallbacks, subject(command), code, message);
        stats.recent.push(incident);
        stats.into()
    }

    pub fn of_compile(source: &Path, devices: &[DeviceCode]) -> Self {
        let source = source.display().to_string();
        let mut stats = Stats {
            compiles: 1,
            ..Stats::default()
        };
        // The times are by output, since equal pieces would have been compiled once.
        let mut saved_millis = HashMap::new();
        for piece in devices.iter().flat_map(|code| &code.pieces) {
            stats.pieces += 1;
            stats.kernels += piece.kernels.len() as u64;
            if piece.origin == Origin::Cache {
                stats.piece_hits += 1;
                stats.hits += piece.kernels.len() as u64;
                // Files without kernels have equal pieces, which hit even in a first build.
                if !piece.kernels.is_empty() {
                    saved_millis.insert(
                        &piece.result.output,
                        less_price(piece.result.millis, DEVICE_PRICE),
                    );
                }
            } else if piece.origin == Origin::Executed {
                stats.pieces_compiled += 1;
            }
            let repairs: BTreeSet<&String> = piece
                .result
                .repairs
                .iter()
                .map(|repair| &repair.code)
                .collect();
            for code in repairs {
                *stats.repairs.entry(code.clone()).or_default() += 1;
            }
        }
        stats.time_saved_seconds = saved_millis.values().sum::<u64>() as f64 / 1e3;
        for reason in devices.iter().filter_map(|code| code.whole_reason.as_ref()) {
            let counts = &mut stats.whole_modules;
            let incident = Incident::count(counts, &source, &reason.code, &reason.message);
            stats.recent.push(incident);
        }
        stats.recent.dedup();
        Self {
            source: Some(source),
            repairs: stats.repairs.keys().cloned().collect(),
            ..Self::from(stats)
        }
    }

    /// Takes back the kernels of a module for device LTO, since its link counts them.
    pub(crate) fn leave_kernels_to_the_link(&mut self, code: &DeviceCode) {
        for piece in &code.pieces {
            self.stats.kernels -= piece.kernels.len() as u64;
            if piece.origin == Origin::Cache {
                self.stats.hits -= piece.kernels.len() as u64;
            }
        }
    }

    /// `reused_millis` is what the host's pieces from the cache had taken.
    pub(crate) fn add_host_code(&mut self, origin: Origin, reused_millis: u64) {
        self.has_host_code = true;
        self.stats.host_hits = (origin == Origin::Cache).into();
        if self.stats.host_hits + self.stats.hits > 0 {
            self.stats.time_saved_seconds += reused_millis as f64 / 1e3;
        }
    }

    /// The lines that `KFARM_VERBOSE` prints.
    pub(crate) fn summary(&self) -> Vec<String> {
        let stats = &self.stats;
        let mut lines = Vec::new();
        let has_failed = stats
            .recent_uncached
            .iter()
            .any(|incident| incident.reason == Uncached::FAILED);
        if let Some(source) = self.source.as_ref().filter(|_| !has_failed) {
            lines.push(format!("{source}: {}", self.describe_work()));
        }
        if stats.farm_requests > 0 {
            lines.push(format!("jobs on the farm: {}", stats.farm_jobs));
        }
        let outcome = if !stats.stayed_here.is_empty() {
            "stayed here"
        } else if stats.fallbacks.is_empty() && stats.takeovers.is_empty() {
            "not split"
        } else {
            "fell back"
        };
        for incident in &stats.recent {
            lines.push(format!("{outcome}: {incident}"));
        }
        for incident in &stats.recent_uncached {
            lines.push(format!("not cached: {incident}"));
        }
        lines
    }

    fn describe_work(&self) -> String {
        let Stats {
            kernels,
            hits,
            pieces,
            pieces_compiled,
            ..
        } = self.stats;
        if let Some(origin) = &self.origin {
            return format!("reused the object, from {origin}");
        }
        if self.is_hit() {
            return "reused the object".to_owned();
        }
        if self.stats.plain_misses > 0 {
            return "compiled the file".to_owned();
        }
        let host = if !self.has_host_code {
            ""
        } else if self.stats.host_hits == 0 {
            ", compiled the host code"
        } else {
            ", reused the host code"
        };
        // A compile for LTO leaves its kernels to the link.
        let reused = if kernels == 0 {
            String::new()
        } else {
            format!("reused {hits} of {kernels} kernels, ")
        };
        format!("{reused}compiled {pieces_compiled} of {pieces} pieces{host}")
    }
}
