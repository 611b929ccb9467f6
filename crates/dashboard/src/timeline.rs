//! Lays a build's work out in lanes: for each agent or machine, as many as it had slots in use at once.

use kfarm_proto::Span;
use kfarm_telemetry::Build;
use kfarm_telemetry::names::*;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

#[derive(Serialize)]
pub(crate) struct Lane<'a> {
    pub worker: &'a str,
    /// From 1.
    pub slot: usize,
}

/// Times are in seconds since the build began.
#[derive(Serialize)]
pub(crate) struct Step<'a> {
    pub name: &'a str,
    pub start: f64,
    pub end: f64,
}

#[derive(Serialize)]
pub(crate) struct Job<'a> {
    pub id: &'a str,
    #[serde(flatten)]
    pub step: Step<'a>,
    /// `None` for a wait in a queue, which is listed only on the critical path.
    pub lane: Option<usize>,
    pub critical: bool,
    pub file: &'a str,
    pub kernel: &'a str,
    pub line: Option<f64>,
    pub kernels: Option<f64>,
    pub architecture: &'a str,
    pub registers: Option<f64>,
    pub spill_bytes: Option<f64>,
    pub error: &'a str,
    pub steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
pub(crate) struct Timeline<'a> {
    pub lanes: Vec<Lane<'a>>,
    /// In order of their start.
    pub jobs: Vec<Job<'a>>,
}

impl<'a> Timeline<'a> {
    pub fn of(build: &'a Build) -> Self {
        let critical: HashSet<&str> = build
            .critical_path()
            .into_iter()
            .map(|span| &*span.id)
            .collect();
        let mut children: HashMap<&str, Vec<&Span>> = HashMap::new();
        build
            .spans
            .iter()
            .for_each(|span| children.entry(&span.parent).or_default().push(span));
        let since_start = |micros: u64| (micros as f64 - build.summary.started * 1e6).round() / 1e6;
        let step = |span: &'a Span| Step {
            name: &span.name,
            start: since_start(span.start),
            end: since_start(span.end),
        };
        let job = |span: &'a Span, lane| Job {
            id: &span.id,
            step: step(span),
            lane,
            critical: critical.contains(&*span.id),
            file: span.text(FILE),
            kernel: span.text(KERNEL),
            line: span.number(LINE),
            kernels: span.number(KERNELS),
            architecture: span.text(ARCHITECTURE),
            registers: span.number(REGISTERS),
            spill_bytes: span.number(SPILL_BYTES),
            error: &span.error,
            steps: children
                .get(&*span.id)
                .into_iter()
                .flatten()
                .map(|inner| step(inner))
                .collect(),
        };

        let mut by_worker: BTreeMap<&str, Vec<&Span>> = BTreeMap::new();
        build
            .spans
            .iter()
            .for_each(|span| by_worker.entry(span.text(WORKER)).or_default().push(span));
        let waits = by_worker
            .remove("")
            .into_iter()
            .flatten()
            .filter(|span| critical.contains(&*span.id));
        let (mut lanes, mut jobs) = (
            Vec::new(),
            waits.map(|span| job(span, None)).collect::<Vec<_>>(),
        );
        for (worker, mut spans) in by_worker {
            spans.sort_by_key(|span| span.start);
            let mut free_at: Vec<u64> = Vec::new();
            for span in spans {
                let slot = free_at
                    .iter()
                    .position(|&time| time <= span.start)
                    .unwrap_or(free_at.len());
                free_at.resize(free_at.len().max(slot + 1), 0);
                free_at[slot] = span.end;
                jobs.push(job(span, Some(lanes.len() + slot)));
            }
            lanes.extend((1..=free_at.len()).map(|slot| Lane { worker, slot }));
        }
        jobs.sort_by(|a, b| a.step.start.total_cmp(&b.step.start));
        Self { lanes, jobs }
    }
}
