//! Estimates how long the host frontend spent on each of the system's headers, for advice on what to precompile.

use kfarm_frontend::Frontends;
use kfarm_telemetry::OrLog;
use kfarm_telemetry::names::HEADERS;

/// How fast clang parses a C++ library's headers.
const BYTES_PER_SECOND: f64 = 5e6;
/// A header that takes less is not worth a line in the trace.
const LEAST_SECONDS: f64 = 0.01;

/// Call this once the host frontend has ended.
pub(super) fn note(passes: &Frontends<'_>) {
    kfarm_telemetry::annotate(|span| {
        let graph = passes
            .graph(0)
            .or_log("cannot weigh the headers")
            .unwrap_or_default();
        let lines: Vec<String> = kfarm_frontend::system_headers(&graph, &passes.source)
            .into_iter()
            .map(|(name, bytes)| (name, bytes as f64 / BYTES_PER_SECOND))
            .filter(|(_, seconds)| *seconds >= LEAST_SECONDS)
            .map(|(name, seconds)| format!("{seconds:.3} <{}>", name.display()))
            .collect();
        if !lines.is_empty() {
            span.set(HEADERS, lines.join("\n"));
        }
    });
}
