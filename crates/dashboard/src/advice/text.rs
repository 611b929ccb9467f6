//! One piece of advice, in words.

use crate::commands::base_name;
use kfarm_proto::Span;
use kfarm_telemetry::names::FILE;
use serde::Serialize;

/// The field names are those of `kfarm advise --json`.
#[derive(Debug, Serialize)]
pub struct Advice {
    /// `slots`, `agents`, `precompile`, `whole-module`, `fallback`, `base-folder`,
    /// `changed-header` or `uncached`.
    pub kind: &'static str,
    /// How much sooner the build would have ended.
    pub seconds: f64,
    /// What to do.
    pub title: String,
    /// What the trace shows, and how to go about it.
    pub detail: String,
}

/// As "a.cpp" or "a.cpp and 3 more files".
pub(super) fn files(spans: &[&Span]) -> String {
    let first = spans.first().map_or("", |span| base_name(span.text(FILE)));
    match spans.len() {
        0 | 1 => first.to_owned(),
        2 => format!("{first} and 1 more file"),
        count => format!("{first} and {} more files", count - 1),
    }
}
