//! What the pages show of a history, as JSON.

use crate::kernels::{self, Kernels};
use crate::timeline::Timeline;
use kfarm_proto::Span;
use kfarm_telemetry::OrLog;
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
    /// The kernels of the earlier builds that the last view needed.
    earlier: HashMap<(String, u64), Arc<Kernels>>,
}

fn read(stored: &Stored) -> Option<Build> {
    Build::read(stored).or_log("cannot read a build")
}

/// Whether the kernels of `build` may be compared with those of `other`.
fn is_baseline_for(other: &Summary, build: &Summary) -> bool {
    other.started < build.started && other.user == build.user && other.kernels > 0.0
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
        let mut all = Vec::new();
        for stored in self.history.list() {
            let summary = match known.remove(&stored.log.id) {
                Some((size, summary)) if size == stored.size => summary,
                _ => {
                    let Some(build) = read(&stored) else { continue };
                    build.summary
                }
            };
            self.summaries
                .insert(stored.log.id.clone(), (stored.size, summary.clone()));
            let summary = summary.at_present(&stored);
            if summary.started > 0.0 {
                all.push((stored, summary));
            }
        }
        all.sort_by(|a, b| b.1.started.total_cmp(&a.1.started));
        all
    }

    /// Every build, the latest first.
    pub fn summaries(&mut self) -> Vec<Summary> {
        self.list()
            .into_iter()
            .map(|(_, summary)| summary)
            .collect()
    }

    pub fn build(&mut self, id: &str) -> Option<Value> {
        let build = read(&self.history.log(id)?.stored()?)?;
        let before = self
            .list()
            .into_iter()
            .filter(|(_, other)| is_baseline_for(other, &build.summary));
        let mut known = std::mem::take(&mut self.earlier);
        let earlier = before.take(MAX_EARLIER).filter_map(|(stored, _)| {
            let key = (stored.log.id.clone(), stored.size);
            let found = known
                .remove(&key)
                .or_else(|| Some(kernels::of(&read(&stored)?).into()))?;
            self.earlier.insert(key, found.clone());
            Some(found)
        });
        let kernels = kernels::rows(&build, earlier);
        let Timeline { lanes, jobs } = Timeline::of(&build);
        let files: Vec<Value> = build.commands().map(file).collect();
        Some(
            json!({ "summary": build.summary, "lanes": lanes, "jobs": jobs, "files": files, "kernels": kernels }),
        )
    }
}
