//! Lays a build's work out in lanes: for each agent or machine, as many as it had slots in use at
//! once.

use kfarm_proto::Span;
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Build, Tree};
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};

/// A shorter wait or gap counts in `Timeline::path`, and is no job.
const LEAST_SECONDS: f64 = 0.005;

#[derive(Serialize)]
pub(crate) struct Lane<'a> {
    pub worker: &'a str,
    /// The number of the worker's slot, from 1.
    pub slot: usize,
}

/// Times are in seconds since the build began.
#[derive(Serialize)]
pub(crate) struct Step {
    pub name: String,
    pub start: f64,
    pub end: f64,
}

#[derive(Serialize)]
pub(crate) struct Job {
    pub id: String,
    #[serde(flatten)]
    pub step: Step,
    /// The job's lane. A step that holds no slot has none, and is listed only on the critical path.
    pub lane: Option<usize>,
    pub critical: bool,
    pub file: String,
    pub kernel: String,
    pub line: Option<f64>,
    pub kernels: Option<f64>,
    pub architecture: String,
    pub registers: Option<f64>,
    pub spill_bytes: Option<f64>,
    pub error: String,
    pub steps: Vec<Step>,
}

/// The critical path's steps of one name.
#[derive(Serialize)]
pub(crate) struct Share {
    name: String,
    seconds: f64,
}

pub(crate) struct Timeline<'a> {
    pub lanes: Vec<Lane<'a>>,
    /// The jobs, in order of their start.
    pub jobs: Vec<Job>,
    /// The largest share comes first.
    pub path: Vec<Share>,
    /// Each time at which the number of jobs that wait changes, with the new number.
    pub waiting: Vec<(f64, i64)>,
}

/// Turns a build's spans into jobs.
struct JobReader<'a> {
    /// When the build began, as spans hold times.
    started: u64,
    /// The ids of the spans on the critical path.
    critical: HashSet<&'a str>,
    tree: Tree<'a>,
}

impl JobReader<'_> {
    fn since_start(&self, micros: u64) -> f64 {
        (micros as f64 - self.started as f64) / 1e6
    }

    fn step(&self, span: &Span) -> Step {
        Step {
            name: span.name.clone(),
            start: self.since_start(span.start),
            end: self.since_start(span.end),
        }
    }

    fn job(&self, span: &Span, lane: Option<usize>) -> Job {
        let children = self.tree.children(span).iter();
        Job {
            id: span.id.clone(),
            step: self.step(span),
            lane,
            critical: self.critical.contains(&*span.id),
            file: span.text(FILE).to_owned(),
            kernel: span.text(KERNEL).to_owned(),
            line: span.number(LINE),
            kernels: span.number(KERNELS),
            architecture: span.text(ARCHITECTURE).to_owned(),
            registers: span.number(REGISTERS),
            spill_bytes: span.number(SPILL_BYTES),
            error: span.error.clone(),
            steps: children.map(|child| self.step(child)).collect(),
        }
    }

    fn waiting(&self, spans: &[Span]) -> Vec<(f64, i64)> {
        let mut changes: BTreeMap<u64, i64> = BTreeMap::new();
        for span in spans {
            if [SLOT_WAIT, QUEUE_WAIT].contains(&&*span.name) && span.seconds() >= LEAST_SECONDS {
                *changes.entry(span.start).or_default() += 1;
                *changes.entry(span.end).or_default() -= 1;
            }
        }
        let mut count = 0;
        let mut counts = Vec::new();
        for (time, change) in changes {
            count += change;
            counts.push((self.since_start(time), count));
        }
        counts
    }
}

fn shares(path: &[Span]) -> Vec<Share> {
    let mut sums: BTreeMap<&str, f64> = BTreeMap::new();
    for step in path {
        *sums.entry(&step.name).or_default() += step.seconds();
    }
    let mut shares = Vec::new();
    for (name, seconds) in sums {
        shares.push(Share {
            name: name.to_owned(),
            seconds,
        });
    }
    shares.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    shares
}

impl<'a> Timeline<'a> {
    pub fn of(build: &'a Build) -> Self {
        let path = build.critical_path();
        let reader = JobReader {
            started: build.extent().start,
            critical: path.iter().map(|step| &*step.id).collect(),
            tree: Tree::of(&build.spans),
        };
        let mut jobs = Vec::new();
        for step in &path {
            if !step.is_work() && step.seconds() >= LEAST_SECONDS {
                jobs.push(reader.job(step, None));
            }
        }

        let mut by_worker: BTreeMap<&str, Vec<&Span>> = BTreeMap::new();
        for span in &build.spans {
            by_worker.entry(span.text(WORKER)).or_default().push(span);
        }
        by_worker.remove("");
        let mut lanes = Vec::new();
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
        Self {
            lanes,
            jobs,
            path: shares(&path),
            waiting: reader.waiting(&build.spans),
        }
    }
}
