//! Records the spans of one launcher.

use super::publish::{build_log, publish};
use crate::session::Session;
use kfarm_compiler::CommandLine;
use kfarm_process::host_name;
use kfarm_proto::Span;
use kfarm_settings::user_name;
use kfarm_telemetry::names::*;
use kfarm_telemetry::stats::Stats;
use kfarm_telemetry::{Context, Exporter, Process};
use std::collections::HashMap;
use std::path::PathBuf;

/// `work` gives the exit status, or `None` for a command that is not kfarm's, of which nothing is
/// kept.
pub(crate) async fn command(
    session: &Session<'_>,
    command: &CommandLine,
    work: impl Future<Output = Option<u8>>,
) -> Option<u8> {
    let build = build_log(session.settings);
    let is_traced =
        build.is_some() || session.settings.history().is_some() || Exporter::is_wanted();
    let process = if is_traced {
        Some(Process {
            service: "kfarm",
            name: host_name(),
        })
    } else {
        None
    };
    let parent = Context::inherited();
    let (status, mut spans) = kfarm_telemetry::record(process, parent.clone(), COMPILE, work).await;
    if let (Some(root), Some(status)) = (spans.first_mut(), status) {
        describe(root, command, &session.total.borrow().stats, status);
        inherit(&mut spans);
        publish(session, &spans, parent.as_ref(), build).await;
    }
    status
}

fn describe(root: &mut Span, command: &CommandLine, stats: &Stats, status: u8) {
    let stock = &command.stock;
    let has_compiled = stats.plain_misses + stats.plain_hits > 0;
    if command.source().is_none() && !has_compiled && !stock.has("-c") {
        root.name = LINK.to_owned();
    } else {
        let is_hit = stats.source_hits + stats.plain_hits > 0
            && stats.compiles + stats.plain_misses == stats.source_hits;
        root.set(CACHE, if is_hit { "hit" } else { "miss" });
    }
    let file = command.source().or(stock.value_of("-o").map(PathBuf::from));
    root.set(FILE, file.as_ref().unwrap_or(&stock.program).display());
    root.set(
        FOLDER,
        std::env::current_dir().unwrap_or_default().display(),
    );
    root.set(USER, user_name());
    root.count(KERNELS, stats.kernels as f64);
    root.count(KERNEL_HITS, stats.hits as f64);
    root.count(SAVED_SECONDS, stats.time_saved_seconds);
    let last_fallback = stats.recent.iter().rfind(|incident| {
        stats.fallbacks.contains_key(&incident.reason)
            || stats.takeovers.contains_key(&incident.reason)
    });
    if let Some(incident) = last_fallback {
        root.set(FALLBACK, &incident.reason);
        root.set(FALLBACK_MESSAGE, &incident.message);
    }
    if !stats.repairs.is_empty() {
        root.set(
            REPAIRS,
            stats.repairs.keys().cloned().collect::<Vec<_>>().join(","),
        );
    } else if status == 0 {
        root.texts.remove(DIAGNOSTICS);
    }
    root.error = if status == 0 {
        String::new()
    } else {
        format!("exit status {status}")
    };
}

/// Copies attributes such as the file from each span to its children. A span must come after its
/// parent.
fn inherit(spans: &mut [Span]) {
    let mut positions: HashMap<String, usize> = HashMap::new();
    for position in 0..spans.len() {
        let (before, rest) = spans.split_at_mut(position);
        let span = &mut rest[0];
        if let Some(&parent) = positions.get(&span.parent) {
            inherit_from(&before[parent], span);
        }
        positions.insert(span.id.clone(), position);
    }
}

fn inherit_from(parent: &Span, span: &mut Span) {
    for key in INHERITED {
        if let Some(text) = parent.texts.get(key) {
            span.texts
                .entry(key.to_owned())
                .or_insert_with(|| text.clone());
        }
        if let Some(number) = parent.number(key) {
            span.numbers.entry(key.to_owned()).or_insert(number);
        }
    }
}
