//! How a batch stands, for people and as JSON. Failures are read from the journal as they are
//! written out.

use crate::folder::{State, now};
use crate::journal::{Ending, Outcome};
use crate::progress::estimate;
use crate::text::{brief, printable};
use crate::{Batch, Request};
use kfarm_launcher::batch_task::KernelTime;
use serde::{Serialize, Serializer};
use std::fmt;

const MAX_KERNELS: usize = 10;

pub(crate) fn keep_slowest(kernels: &mut Vec<KernelTime>) {
    kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    kernels.truncate(MAX_KERNELS);
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub hit: usize,
    pub compiled: usize,
    pub skipped: usize,
    pub not_generated: usize,
    pub failed: usize,
    pub pending: usize,
}

/// The field names are those of `kfarm batch status --json`.
#[derive(Serialize)]
pub struct Summary<'a> {
    pub id: &'a str,
    pub state: State,
    #[serde(flatten)]
    pub request: &'a Request,
    pub host: String,
    pub waiting: Option<String>,
    /// How long the latest run took, or has taken.
    pub seconds: f64,
    pub seconds_left: Option<f64>,
    pub counts: Counts,
    pub kernels: u64,
    pub kernel_hits: u64,
    pub time_saved_seconds: f64,
    pub slowest_kernels: Vec<KernelTime>,
    #[serde(
        serialize_with = "list_failures",
        skip_serializing_if = "Option::is_none"
    )]
    failures: Option<&'a Batch>,
}

fn to_milliseconds(seconds: f64) -> f64 {
    (seconds.max(0.0) * 1e3).round() / 1e3
}

fn failures(batch: Option<&Batch>) -> impl Iterator<Item = Outcome> {
    batch
        .into_iter()
        .flat_map(Batch::outcomes)
        .filter(|outcome| outcome.result.is_open())
}

fn list_failures<S: Serializer>(batch: &Option<&Batch>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(failures(*batch))
}

impl<'a> Summary<'a> {
    pub fn of(batch: &'a Batch) -> Self {
        let run = batch.run();
        let is_running = run.state == State::Running;
        let mut counts = Counts {
            pending: batch.request.tasks,
            ..Counts::default()
        };
        let mut slowest_kernels = Vec::new();
        let mut kernels = 0;
        let mut kernel_hits = 0;
        let mut saved = 0.0;
        for outcome in batch.outcomes() {
            counts.pending -= 1;
            match outcome.result {
                Ending::Hit => counts.hit += 1,
                Ending::Compiled => counts.compiled += 1,
                Ending::Skipped => counts.skipped += 1,
                Ending::NotGenerated => counts.not_generated += 1,
                Ending::Failed => counts.failed += 1,
            }
            kernels += outcome.kernels;
            kernel_hits += outcome.kernel_hits;
            saved += outcome.time_saved_seconds;
            slowest_kernels.extend(outcome.slowest_kernels);
            keep_slowest(&mut slowest_kernels);
        }
        let seconds = to_milliseconds(if is_running { now() } else { run.updated } - run.started);
        let mut seconds_left = None;
        if is_running {
            let ended = batch.lines_from(run.journal_from).count();
            seconds_left = estimate(seconds, ended, counts.pending).map(f64::ceil);
        }
        Self {
            id: &batch.id,
            state: run.state,
            request: &batch.request,
            host: run.host,
            waiting: run.waiting.filter(|_| is_running),
            seconds,
            seconds_left,
            counts,
            kernels,
            kernel_hits,
            time_saved_seconds: to_milliseconds(saved),
            slowest_kernels,
            failures: Some(batch),
        }
    }

    pub fn without_failures(self) -> Self {
        Self {
            failures: None,
            ..self
        }
    }

    pub fn exit_status(&self) -> u8 {
        if self.counts.failed + self.counts.pending > 0 {
            1
        } else if self.counts.not_generated > 0 {
            3
        } else {
            0
        }
    }

    fn state_name(&self) -> String {
        format!("{:?}", self.state).to_lowercase()
    }

    /// The batch's line in `kfarm batch list`.
    pub fn row(&self) -> String {
        let (id, request, counts) = (self.id, self.request, &self.counts);
        let state = self.state_name();
        let progress = format!("{}/{}", request.tasks - counts.pending, request.tasks);
        let submitted = request.submitted.get(..19).unwrap_or_default();
        let database = request.database.display();
        printable(&format!(
            "{id}  {state:<11}  {progress:>11}  {:>6}  {submitted}Z  {database}",
            counts.failed
        ))
    }

    pub const HEADING: &'static str =
        "id        state               done  failed  submitted             database";
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        failures(self.failures).try_for_each(|failure| writeln!(out, "{failure}"))?;
        if !self.slowest_kernels.is_empty() {
            writeln!(out, "slowest kernels:")?;
        }
        for kernel in &self.slowest_kernels {
            let name = std::path::Path::new(&kernel.file)
                .file_name()
                .unwrap_or_default();
            let place = format!(
                "{}  {}",
                kernel.architecture,
                kfarm_telemetry::names::place(&name.to_string_lossy(), kernel.line.into())
            );
            let line = format!("  {:>6.2} s  {place}  {}", kernel.seconds, kernel.function);
            writeln!(out, "{}", printable(&line))?;
        }
        let counts = &self.counts;
        let mut parts = vec![
            format!("{} compiled", counts.compiled),
            format!("{} from the cache", counts.hit),
            format!("{} failed", counts.failed),
        ];
        let rare = [
            (counts.skipped, "skipped"),
            (counts.not_generated, "not generated yet"),
            (counts.pending, "to do"),
            (self.request.duplicates, "listed twice"),
        ];
        parts.extend(
            rare.iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}")),
        );
        writeln!(
            out,
            "batch {} {} after {}: {}",
            self.id,
            self.state_name(),
            brief(self.seconds),
            parts.join(", ")
        )?;
        writeln!(
            out,
            "{} kernels, {} from the cache, {} saved",
            self.kernels,
            self.kernel_hits,
            brief(self.time_saved_seconds)
        )?;
        match (self.state, &self.waiting, self.seconds_left) {
            (_, Some(reason), _) => writeln!(out, "{reason}"),
            (_, _, Some(left)) => writeln!(out, "about {} left", brief(left)),
            (State::Running, ..) => Ok(()),
            _ if self.exit_status() == 0 => Ok(()),
            _ => writeln!(out, "`kfarm batch retry {}` runs what is missing", self.id),
        }
    }
}
