//! A build in Chrome's trace event format: a process for each agent or machine, and a thread for
//! each slot.

use crate::commands::base_name;
use crate::timeline::{Job, Lane, Step, Timeline};
use kfarm_telemetry::Build;
use serde_json::{Value, json};

/// A row of the trace.
#[derive(Clone, Copy)]
struct Track {
    process: usize,
    thread: usize,
}

const CRITICAL_PATH: Track = Track {
    process: 1,
    thread: 1,
};

impl Track {
    /// A worker's process is numbered after its first lane.
    fn of_lane(lanes: &[Lane], number: usize) -> Self {
        Self {
            process: number + 3 - lanes[number].slot,
            thread: number + 2,
        }
    }

    /// The event that names this track's process or thread.
    fn name(self, kind: &str, name: &str) -> Value {
        json!({
            "ph": "M",
            "name": kind,
            "pid": self.process,
            "tid": self.thread,
            "args": { "name": name },
        })
    }

    fn slice(self, name: &str, step: &Step, args: &Value) -> Value {
        let start = microseconds(step.start);
        json!({
            "ph": "X",
            "name": name,
            "cat": step.name,
            "ts": start,
            "dur": microseconds(step.end).saturating_sub(start),
            "pid": self.process,
            "tid": self.thread,
            "args": args,
        })
    }
}

fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).round().max(0.0) as u64
}

fn title(job: &Job) -> String {
    match (&*job.kernel, base_name(&job.file)) {
        ("", "") => job.step.name.clone(),
        ("", subject) | (subject, _) => format!("{}: {subject}", job.step.name),
    }
}

/// What Perfetto shows of a selected job.
fn details(job: &Job) -> Value {
    let mut details = json!({
        "file": job.file,
        "kernel": job.kernel,
        "line": job.line,
        "architecture": job.architecture,
        "registers": job.registers,
        "spill_bytes": job.spill_bytes,
        "error": job.error,
    });
    if let Some(fields) = details.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    details
}

pub fn perfetto_trace(build: &Build) -> Value {
    let Timeline {
        lanes,
        jobs,
        waiting,
        ..
    } = Timeline::of(build);
    let mut events = vec![
        CRITICAL_PATH.name("process_name", &build.summary.title),
        CRITICAL_PATH.name("thread_name", "critical path"),
    ];
    for (number, lane) in lanes.iter().enumerate() {
        let track = Track::of_lane(&lanes, number);
        if lane.slot == 1 {
            events.push(track.name("process_name", lane.worker));
        }
        events.push(track.name("thread_name", &format!("slot {}", lane.slot)));
    }
    // Two jobs on the path overlap where one only bridges the time until the other.
    let mut path_end = 0.0;
    for job in &jobs {
        let title = title(job);
        let details = details(job);
        if job.critical && job.step.end > path_end {
            let step = Step {
                name: job.step.name.clone(),
                start: job.step.start.max(path_end),
                end: job.step.end,
            };
            events.push(CRITICAL_PATH.slice(&title, &step, &details));
            path_end = step.end;
        }
        if let Some(lane) = job.lane {
            let track = Track::of_lane(&lanes, lane);
            events.push(track.slice(&title, &job.step, &details));
            for step in &job.steps {
                events.push(track.slice(&step.name, step, &json!({})));
            }
        }
    }
    for (time, count) in waiting {
        events.push(json!({
            "ph": "C",
            "name": "waiting",
            "ts": microseconds(time),
            "pid": CRITICAL_PATH.process,
            "args": { "jobs": count },
        }));
    }
    json!({ "traceEvents": events, "displayTimeUnit": "ms" })
}
