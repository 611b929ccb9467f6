//! A build in Chrome's trace event format: a process for each agent or machine, and a thread for each slot.

use crate::timeline::{Step, Timeline};
use kfarm_telemetry::Build;
use serde_json::{Value, json};

pub fn perfetto_trace(build: &Build) -> Value {
    let Timeline { lanes, jobs } = Timeline::of(build);
    // The critical path is process 1. A worker is known by its first lane.
    let place = |lane: usize| (lane + 3 - lanes[lane].slot, lane + 2);
    let name = |kind: &str, (pid, tid): (usize, usize), name: &str| json!({ "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": { "name": name } });
    let mut events = vec![
        name("process_name", (1, 1), &build.summary.title),
        name("thread_name", (1, 1), "critical path"),
    ];
    for (number, lane) in lanes.iter().enumerate() {
        events.extend((lane.slot == 1).then(|| name("process_name", place(number), lane.worker)));
        events.push(name(
            "thread_name",
            place(number),
            &format!("slot {}", lane.slot),
        ));
    }
    let slice = |name: &str, step: &Step, (pid, tid): (usize, usize), args: &Value| {
        let [start, end] =
            [step.start, step.end].map(|seconds| (seconds * 1e6).round().max(0.0) as u64);
        json!({ "ph": "X", "name": name, "cat": step.name, "ts": start, "dur": end.saturating_sub(start), "pid": pid, "tid": tid, "args": args })
    };
    for job in &jobs {
        let file = job.file.rsplit('/').next().unwrap_or_default();
        let title = format!(
            "{}: {}",
            job.step.name,
            if job.kernel.is_empty() {
                file
            } else {
                job.kernel
            }
        );
        let mut args = json!({
            "file": job.file, "kernel": job.kernel, "line": job.line, "architecture": job.architecture,
            "registers": job.registers, "spill_bytes": job.spill_bytes, "error": job.error,
        });
        args.as_object_mut()
            .into_iter()
            .for_each(|args| args.retain(|_, value| !value.is_null() && *value != ""));
        events.extend(
            job.critical
                .then(|| slice(&title, &job.step, (1, 1), &args)),
        );
        if let Some(lane) = job.lane {
            events.push(slice(&title, &job.step, place(lane), &args));
            events.extend(
                job.steps
                    .iter()
                    .map(|step| slice(step.name, step, place(lane), &json!({}))),
            );
        }
    }
    json!({ "traceEvents": events, "displayTimeUnit": "ms" })
}
