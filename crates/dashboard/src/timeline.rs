//! Lays a build's work out in lanes: for each agent or machine, as many as it had slots in use at
//! once.

use kfarm_proto::Span;
use kfarm_telemetry::Build;
use kfarm_telemetry::names::*;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

#[derive(Serialize)]
pub(crate) struct Lane<'a> {
    pub worker: &'a str,
    /// The number of the worker's slot, from 1.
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
    /// The job's lane. A wait in a queue has none, and is listed only on the critical path.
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
    /// The jobs, in order of their start.
    pub jobs: Vec<Job<'a>>,
}

/// Turns a build's spans into jobs.
struct JobReader<'a> {
    /// When the build began, in seconds since 1970.
    started: f64,
    /// The ids of the spans on the critical path.
    critical: HashSet<&'a str>,
    children: HashMap<&'a str, Vec<&'a Span>>,
}

impl<'a> JobReader<'a> {
    fn since_start(&self, micros: u64) -> f64 {
        (micros as f64 - self.started * 1e6).round() / 1e6
    }

    fn step(&self, span: &'a Span) -> Step<'a> {
        Step {
            name: &span.name,
            start: self.since_start(span.start),
            end: self.since_start(span.end),
        }
    }

    fn job(&self, span: &'a Span, lane: Option<usize>) -> Job<'a> {
        let children = self.children.get(&*span.id).into_iter().flatten();
        Job {
            id: &span.id,
            step: self.step(span),
            lane,
            critical: self.critical.contains(&*span.id),
            file: span.text(FILE),
            kernel: span.text(KERNEL),
            line: span.number(LINE),
            kernels: span.number(KERNELS),
            architecture: span.text(ARCHITECTURE),
            registers: span.number(REGISTERS),
            spill_bytes: span.number(SPILL_BYTES),
            error: &span.error,
            steps: children.map(|child| self.step(child)).collect(),
        }
    }
}

impl<'a> Timeline<'a> {
    pub fn of(build: &'a Build) -> Self {
        let critical: HashSet<&str> = build
            .critical_path()
            .into_iter()
            .map(|span| &*span.id)
            .collect();
        let mut children: HashMap<&str, Vec<&Span>> = HashMap::new();
        for span in build.spans.iter() {
            children.entry(&span.parent).or_default().push(span);
        }
        let reader = JobReader {
            started: build.summary.started,
            critical,
            children,
        };

        let mut by_worker: BTreeMap<&str, Vec<&Span>> = BTreeMap::new();
        for span in build.spans.iter() {
            by_worker.entry(span.text(WORKER)).or_default().push(span);
        }
        let waits = by_worker
            .remove("")
            .into_iter()
            .flatten()
            .filter(|span| reader.critical.contains(&*span.id));
        let mut lanes = Vec::new();
        let mut jobs = waits.map(|span| reader.job(span, None)).collect::<Vec<_>>();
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
                jobs.push(reader.job(span, Some(lanes.len() + slot)));
            }
            lanes.extend((1..=free_at.len()).map(|slot| Lane { worker, slot }));
        }
        jobs.sort_by(|a, b| a.step.start.total_cmp(&b.step.start));
        Self { lanes, jobs }
    }
}
