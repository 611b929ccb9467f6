//! What the pages show of a build's commands: those that have ended, and those that run now.

use kfarm_proto::Span;
use kfarm_telemetry::Build;
use kfarm_telemetry::names::*;
use serde_json::{Value, json};

/// Why the command missed the cache. A launcher lists what it then compiled too.
pub(crate) fn causes(command: &Span) -> Vec<&str> {
    let lines = command.text(MISS_REASONS).lines();
    lines
        .filter(|line| {
            !["compiled ", "reused ", "ran "]
                .iter()
                .any(|work| line.starts_with(work))
        })
        .collect()
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub(crate) fn ended(span: &Span) -> Value {
    json!({
        "id": span.id,
        "file": span.text(FILE),
        "output": span.text(OUTPUT),
        "kind": span.name,
        "cache": span.text(CACHE),
        "seconds": span.seconds(),
        "kernels": span.number(KERNELS),
        "kernel_hits": span.number(KERNEL_HITS),
        "reasons": span.text(MISS_REASONS).lines().collect::<Vec<_>>(),
        "causes": causes(span),
        "error": span.error,
        "diagnostics": span.text(DIAGNOSTICS),
        "repairs": span.text(REPAIRS),
        "fallback": span.text(FALLBACK),
        "fallback_message": span.text(FALLBACK_MESSAGE),
    })
}

pub(crate) fn activities(build: &Build) -> Vec<Value> {
    let now = kfarm_telemetry::now();
    let each = build.activities.iter().map(|span| {
        json!({
            "stage": span.text(STAGE),
            "file": span.text(FILE),
            "kernel": span.text(KERNEL),
            "line": span.number(LINE),
            "worker": span.text(AGENT),
            "waits_for": span.text(WAITS_FOR),
            "jobs": span.number(JOBS).unwrap_or(1.0),
            "seconds": (span.start > 0).then(|| now.saturating_sub(span.start) as f64 / 1e6),
        })
    });
    each.collect()
}
