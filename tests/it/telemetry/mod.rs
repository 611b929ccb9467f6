//! Traces, their export, metrics and logs.

mod collectors;
mod history;
mod metrics;
mod spans;

use crate::sandbox::Sandbox;
use kfarm_proto::Span;

/// Of the build at this place in the list.
fn stored_spans(sandbox: &Sandbox, place: usize) -> Vec<Span> {
    let id = sandbox.json("kfarm trace list --json")[place]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let text = sandbox.text(&format!("cache/history/v1/{id}.jsonl"));
    text.lines()
        .filter(|line| !line.is_empty())
        .flat_map(|line| serde_json::from_str::<Vec<Span>>(line).unwrap())
        .filter(|span| span.end > 0)
        .collect()
}
