//! Traces, their export, metrics and logs.

mod advice;
mod agreement;
mod collectors;
mod figures;
mod history;
mod metrics;
mod on_a_farm;
mod spans;

use crate::sandbox::Sandbox;
use kfarm_proto::Span;
use serde_json::Value;

/// What the dashboard is given for the last build.
fn last_build(sandbox: &Sandbox) -> Value {
    let page = sandbox.run("kfarm trace export --format html");
    let data = page.split_once("\"data\">").unwrap().1;
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// One field of each element of a list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|row| &row[field])
        .collect()
}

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
