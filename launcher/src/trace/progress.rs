//! Tells a build's file what runs and what waits: in one launcher, and on the farm.

use super::inherit::{inherit, inherit_from};
use super::publish::{build_log, keep_in_history};
use kfarm_proto::{FarmStatus, Span};
use kfarm_settings::Settings;
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Context, LAUNCHER, Log, OrLog, Progress, Tree};
use std::collections::BTreeMap;
use std::time::Duration;

/// A command that ends sooner, as a hit does, writes no report.
const REPORT_EVERY: Duration = Duration::from_millis(700);

fn activity(stage: &str, span: &Span) -> Span {
    let mut activity = Span {
        start: span.start,
        ..Span::default()
    };
    inherit_from(span, &mut activity);
    activity.set(STAGE, stage);
    activity
}

/// `open` are a launcher's spans that have not ended, its root first.
fn activities(open: &[Span], has_farm: bool) -> Vec<Span> {
    let tree = Tree::of(open);
    let mut all = Vec::new();
    let mut waiting: BTreeMap<&str, Vec<&Span>> = BTreeMap::new();
    for span in open {
        let is_queued = span.name == JOB && !tree.descendants(span).into_iter().any(Span::is_work);
        if span.is_work() {
            all.push(activity(&span.name, span));
        } else if is_queued || span.name == SLOT_WAIT {
            waiting.entry(span.text(STAGE)).or_default().push(span);
        }
    }
    for (stage, spans) in waiting {
        let mut first = activity(stage, spans[0]);
        first
            .set(WAITS_FOR, "a slot")
            .count(JOBS, spans.len() as u32);
        all.push(first);
    }
    if all.is_empty() {
        let mut rest = activity(LAUNCHER, &open[0]);
        if has_farm {
            rest.set(WAITS_FOR, "its jobs on the farm");
        }
        all.push(rest);
    }
    all
}

/// `status` is the answer to a request for one trace.
pub(super) fn on_farm(status: &FarmStatus) -> Vec<Span> {
    let mut all = Vec::new();
    for agent in &status.agents {
        for job in &agent.work {
            let mut activity = Span {
                start: job.since,
                ..Span::default()
            };
            let name = agent.offer.as_ref().map_or("", |offer| &offer.name);
            activity
                .set(STAGE, &job.stage)
                .set(AGENT, name)
                .set(FILE, &job.file);
            activity.set(KERNEL, &job.kernel).count(LINE, job.line);
            all.push(activity);
        }
    }
    all.sort_by_key(|activity| activity.start);
    if status.queued > 0 {
        let mut queue = Span::default();
        queue
            .set(STAGE, "the farm's queue, of all builds")
            .set(WAITS_FOR, "an agent");
        queue.count(JOBS, status.queued as f64);
        all.push(queue);
    }
    all
}

/// Writes the last report when it is dropped, as it is when a signal ends the launcher.
struct Reporter<'a> {
    settings: &'a Settings,
    parent: Option<&'a Context>,
    progress: Progress,
    log: Option<Log>,
    is_cancelled: bool,
    /// The spans that were open at the last report, with those of the launcher's own agent.
    open: Vec<Span>,
}

impl Reporter<'_> {
    fn write(&mut self, spans: &[Span]) {
        if self.log.is_none() {
            self.log = build_log(self.settings).filter(|log| log.stored().is_some());
        }
        match &self.log {
            Some(log) => _ = log.append(spans).or_log("cannot report progress"),
            None if spans.is_empty() => {}
            None => self.log = keep_in_history(self.settings, spans, self.parent),
        }
    }

    /// Never returns. A report without spans marks the build as alive.
    async fn report<T>(&mut self) -> T {
        loop {
            tokio::time::sleep(REPORT_EVERY).await;
            let mut open = kfarm_telemetry::open_spans();
            inherit(&mut open);
            let report = self
                .progress
                .report(activities(&open, self.settings.url.is_some()));
            self.open = open;
            self.write(&report.unwrap_or_default());
        }
    }
}

impl Drop for Reporter<'_> {
    fn drop(&mut self) {
        // What was running must stay to be seen, since it may have hung.
        if self.is_cancelled {
            let mut spans = kfarm_telemetry::spans_so_far();
            self.open
                .retain(|open| spans.iter().all(|span| span.id != open.id));
            spans.append(&mut self.open);
            spans[0].error = CANCELLED.to_owned();
            for span in spans.iter_mut().filter(|span| span.end == 0) {
                span.end = kfarm_telemetry::now();
            }
            inherit(&mut spans);
            self.write(&spans);
        }
        if let Some(last) = self.progress.last_report(self.is_cancelled) {
            self.write(&[last]);
        }
    }
}

/// Runs a command's `work`, in the command's own span.
pub(super) async fn report_during<T>(
    settings: &Settings,
    parent: Option<&Context>,
    work: impl Future<Output = T>,
) -> T {
    let Some(root) = kfarm_telemetry::open_spans().pop() else {
        return work.await;
    };
    let mut reporter = Reporter {
        settings,
        parent,
        progress: Progress::new(root.clone()),
        log: None,
        is_cancelled: true,
        open: vec![root],
    };
    let done = tokio::select! {
        biased;
        done = work => done,
        never = reporter.report() => never,
    };
    reporter.is_cancelled = false;
    done
}
