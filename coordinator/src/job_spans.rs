//! A job as the trace of one request shows it.

use crate::queue::Verdict;
use kfarm_proto::{Queued, Span};
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Context, Open};

/// Does nothing in a request that is not traced.
pub(crate) struct JobSpan(Option<Open>);

pub(crate) fn spans_of(verdict: &mut Verdict) -> &mut Vec<Span> {
    match verdict {
        Ok(result) => &mut result.spans,
        Err(failure) => &mut failure.spans,
    }
}

impl JobSpan {
    /// `kernels` are a piece's, under their real names.
    pub fn open(kernels: &[String]) -> Self {
        let open = kfarm_telemetry::open("job");
        if let Some((open, first)) = open.as_ref().zip(kernels.first()) {
            let (function, line) =
                kfarm_ir::kernel_origin(first).unwrap_or_else(|| (kfarm_ir::demangle(first), 0));
            open.annotate(|span| {
                _ = span
                    .set(KERNEL, function)
                    .count(LINE, line)
                    .count(KERNELS, kernels.len() as u32)
            });
        }
        Self(open)
    }

    /// What goes through the queue with the action.
    pub fn queued(&self) -> Queued {
        let traceparent = self
            .0
            .as_ref()
            .map(|open| open.context().to_string())
            .unwrap_or_default();
        Queued {
            traceparent,
            since: kfarm_telemetry::now(),
        }
    }

    /// Takes the agent's spans out of the verdict. They join the trace of the request that queued the job, and every
    /// request that waited for it links to them.
    pub fn close(self, verdict: &mut Verdict) {
        let mut spans = std::mem::take(spans_of(verdict));
        let Some(open) = self.0 else { return };
        let is_own = spans
            .first()
            .is_none_or(|root| root.parent == open.context().span);
        let work = spans.iter().position(|span| !span.text(WORKER).is_empty());
        let kernels = || verdict.iter().flat_map(|result| &result.kernels);
        let add_figures = |span: &mut Span| {
            if let Some(registers) = kernels().map(|kernel| kernel.registers).max() {
                span.count(REGISTERS, registers).count(
                    SPILL_BYTES,
                    kernels()
                        .map(|kernel| kernel.spill_store_bytes)
                        .max()
                        .unwrap_or(0),
                );
            }
            span.error = verdict
                .as_ref()
                .err()
                .map(|failure| failure.message.clone())
                .unwrap_or_default();
        };
        let mut queued_at = 0;
        open.annotate(|span| {
            queued_at = span.start;
            add_figures(span.set(CACHE, if is_own { "miss" } else { "joined" }));
            if let Some(work) = work.map(|at| &spans[at]) {
                span.set(AGENT, work.text(WORKER))
                    .links
                    .push(Context::of(work).to_string());
            }
        });
        if let Some(arrival) = spans
            .get(work.unwrap_or(0))
            .map(|span| span.start)
            .filter(|_| is_own)
        {
            let wait = open.child(QUEUE_WAIT);
            wait.annotate(|span| {
                (span.start, span.end) = (queued_at, arrival.min(span.start).max(queued_at))
            });
            work.into_iter().for_each(|at| add_figures(&mut spans[at]));
            kfarm_telemetry::adopt(spans);
        }
    }
}
