//! What the pages show of a history, as JSON.

use crate::kernels::{self, Kernels};
use crate::timeline::Timeline;
use kfarm_proto::Span;
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Build, History, Stored, Summary};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;

/// How far back a kernel is looked for.
const MAX_EARLIER: usize = 20;

/// Reads a build again only once its file has grown.
pub(crate) struct Viewer {
    history: History,
    summaries: HashMap<String, (u64, Summary)>,
    /// Those that the last view needed.
    earlier: HashMap<(String, u64), Arc<Kernels>>,
}

fn file(span: &Span) -> Value {
    json!({
        "file": span.text(FILE), "kind": span.name, "cache": span.text(CACHE), "seconds": span.seconds(),
        "kernels": span.number(KERNELS), "kernel_hits": span.number(KERNEL_HITS),
        "reasons": span.text(MISS_REASONS).lines().collect::<Vec<_>>(),
        "error": span.error, "diagnostics": span.text(DIAGNOSTICS), "repairs": span.text(REPAIRS),
        "fallback": span.text(FALLBACK), "fallback_message": span.text(FALLBACK_MESSAGE),
    })
}

impl Viewer {
    pub fn new(history: History) -> Self {
        Self {
            history,
            summaries: HashMap::new(),
            earlier: HashMap::new(),
        }
    }

    fn list(&mut self) -> Vec<(Stored, Summary)> {
        let mut known = std::mem::take(&mut self.summaries);
        let summarise = |stored: Stored| {
            let same = known
                .remove(&stored.log.id)
                .filter(|(size, _)| *size == stored.size);
            let summary = same
                .map(|(_, summary)| summary)
                .or_else(|| Some(Build::read(&stored).ok()?.summary))?;
            self.summaries
                .insert(stored.log.id.clone(), (stored.size, summary.clone()));
            let summary = summary.at_present(&stored);
            (summary.started > 0.0).then_some((stored, summary))
        };
        let mut all: Vec<_> = self
            .history
            .list()
            .into_iter()
            .filter_map(summarise)
            .collect();
        all.sort_by(|a, b| b.1.started.total_cmp(&a.1.started));
        all
    }

    /// The latest first.
    pub fn summaries(&mut self) -> Vec<Summary> {
        self.list()
            .into_iter()
            .map(|(_, summary)| summary)
            .collect()
    }

    pub fn build(&mut self, id: &str) -> Option<Value> {
        let build = Build::read(&self.history.log(id)?.stored()?).ok()?;
        let is_before = |other: &Summary| {
            other.started < build.summary.started
                && other.user == build.summary.user
                && other.kernels > 0.0
        };
        let (before, mut known) = (
            self.list()
                .into_iter()
                .filter(|(_, other)| is_before(other)),
            std::mem::take(&mut self.earlier),
        );
        let earlier = before.take(MAX_EARLIER).filter_map(|(stored, _)| {
            let key = (stored.log.id.clone(), stored.size);
            let found = known
                .remove(&key)
                .or_else(|| Some(kernels::of(&Build::read(&stored).ok()?).into()))?;
            self.earlier.insert(key, found.clone());
            Some(found)
        });
        let (kernels, Timeline { lanes, jobs }) =
            (kernels::rows(&build, earlier), Timeline::of(&build));
        let files: Vec<Value> = build.commands().map(file).collect();
        Some(
            json!({ "summary": build.summary, "lanes": lanes, "jobs": jobs, "files": files, "kernels": kernels }),
        )
    }
}
