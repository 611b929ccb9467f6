//! A job as the trace of one request shows it.

use crate::queue::Verdict;

use kfarm_proto::{Action, HeldJob, Queued, Span};
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Context, Open};

/// The span of one job. It records nothing in a request that is not traced.
pub(crate) struct JobSpan(Option<Open>);

pub(crate) fn spans_of(verdict: &mut Verdict) -> &mut Vec<Span> {
    match verdict {
        Ok(result) => &mut result.spans,
        Err(failure) => &mut failure.spans,
    }
}

/// What a build's progress shows of a job that an agent is given now, if the job is traced.
pub(crate) fn held_job(queued: &Queued, action: &Action) -> Option<HeldJob> {
    Some(HeldJob {
        trace: Context::parse(&queued.traceparent)?.trace,
        stage: action.title().into_owned(),
        file: queued.file.clone(),
        kernel: queued.kernel.clone(),
        line: queued.line,
        since: kfarm_telemetry::now(),
    })
}

impl JobSpan {
    /// `kernels` holds the real names of the piece's kernels.
    pub fn open(stage: &str, kernels: &[String]) -> Self {
        let open = kfarm_telemetry::open_with(JOB, STAGE, stage);
        if let Some((open, first)) = open.as_ref().zip(kernels.first()) {
            let (function, line) = kfarm_ir::function_and_line(first);
            open.annotate(|span| {
                span.set(KERNEL, function)
                    .count(LINE, line)
                    .count(KERNELS, kernels.len() as u32);
            });
        }
        Self(open)
    }

    /// What goes through the queue with the action.
    pub fn queued(&self) -> Queued {
        let mut queued = Queued {
            since: kfarm_telemetry::now(),
            ..Queued::default()
        };
        if let Some(open) = &self.0 {
            queued.traceparent = open.context().to_string();
            open.annotate(|span| {
                queued.kernel = span.text(KERNEL).to_owned();
                queued.line = span.number(LINE).unwrap_or(0.0) as u32;
            });
        }
        queued
    }

    /// Takes the agent's spans out of the verdict. They join the trace of the request that queued
    /// the job, and every request that waited for it links to them.
    pub fn close(self, verdict: &mut Verdict) {
        let mut spans = std::mem::take(spans_of(verdict));
        let Some(open) = self.0 else { return };
        open.fit(&mut spans);
        let is_own = spans
            .first()
            .is_none_or(|root| root.parent == open.context().span);
        let work = spans.iter().position(|span| span.is_work());
        let mut queued_at = 0;
        open.annotate(|span| {
            queued_at = span.start;
            span.set(CACHE, if is_own { "miss" } else { "joined" });
            add_figures(span, verdict);
            if let Some(work) = work.map(|at| &spans[at]) {
                span.set(AGENT, work.text(WORKER))
                    .links
                    .push(Context::of(work).to_string());
            }
        });
        if is_own && let Some(arrived) = spans.get(work.unwrap_or(0)) {
            let wait = open.child(QUEUE_WAIT);
            wait.annotate(|span| {
                span.end = arrived.start.min(span.start).max(queued_at);
                span.start = queued_at;
            });
            if let Some(at) = work {
                add_figures(&mut spans[at], verdict);
            }
            kfarm_telemetry::adopt(spans);
        }
    }
}

/// Notes in a job's span why it failed, or the most registers and spills of its kernels.
fn add_figures(span: &mut Span, verdict: &Verdict) {
    let result = match verdict {
        Ok(result) => result,
        Err(failure) => {
            span.error = failure.message.clone();
            return;
        }
    };
    span.error.clear();
    let registers = result.kernels.iter().map(|kernel| kernel.registers).max();
    let spills = result
        .kernels
        .iter()
        .map(|kernel| kernel.spill_store_bytes)
        .max();
    if let (Some(registers), Some(spills)) = (registers, spills) {
        span.count(REGISTERS, registers).count(SPILL_BYTES, spills);
    }
}
