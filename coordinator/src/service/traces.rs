//! What a coordinator does with the spans that clients send: count them, keep them, and export
//! those that no one has.

use kfarm_proto::{Span, TraceRecord};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::metrics::COORDINATOR;
use kfarm_telemetry::names::{CACHE, COMPILE, FALLBACK};
use kfarm_telemetry::{Exporter, History};
use tokio::sync::mpsc::{Receiver, Sender, channel};

/// Past this many records, a slow collector loses the new ones.
const BACKLOG: usize = 256;

pub struct Traces {
    history: Option<History>,
    to_exporter: Option<Sender<Vec<Span>>>,
}

impl Traces {
    pub fn start(history: Option<History>, exporter: Option<Exporter>) -> Self {
        let mut to_exporter = None;
        if let Some(exporter) = exporter {
            let (sender, records) = channel(BACKLOG);
            tokio::spawn(export(exporter, records));
            to_exporter = Some(sender);
        }
        Self {
            history,
            to_exporter,
        }
    }

    pub(super) async fn take(&self, record: TraceRecord) {
        for span in &record.spans {
            count(span);
        }
        if !record.exported
            && let Some(sender) = &self.to_exporter
        {
            sender
                .try_send(record.spans.clone())
                .or_log("dropping spans for the collector");
        }
        if let Some(log) = self
            .history
            .as_ref()
            .and_then(|history| history.log(&record.build))
        {
            // A history that is full, or cannot be written, fails no build.
            let appending = tokio::task::spawn_blocking(move || {
                log.append(&record.spans)
                    .or_log("cannot add to the history")
            });
            appending.await.or_log("cannot add to the history");
        }
    }
}

fn count(span: &Span) {
    if span.name == COMPILE && !span.text(CACHE).is_empty() {
        let outcome = if span.text(CACHE) == "hit" {
            "hit"
        } else {
            "miss"
        };
        COORDINATOR
            .cache_lookups
            .add(&[("stage", "source"), ("outcome", outcome)], 1);
    }
    if let Some(reason) = span.texts.get(FALLBACK) {
        COORDINATOR.fallbacks.add(&[("reason", reason)], 1);
    }
}

/// Sends records to the collector as they come. Of failures in a row, only the first is a warning.
async fn export(mut exporter: Exporter, mut records: Receiver<Vec<Span>>) {
    let mut waiting = Vec::new();
    let mut was_failing = false;
    while records.recv_many(&mut waiting, BACKLOG).await > 0 {
        let mut spans = std::mem::take(&mut waiting).concat();
        spans.retain(|span| Exporter::samples(&span.trace, None));
        let exported = exporter.export(&spans).await;
        match &exported {
            Err(error) if was_failing => tracing::debug!("cannot export traces: {error}"),
            Err(error) => tracing::warn!("cannot export traces: {error}"),
            Ok(()) => {}
        }
        was_failing = exported.is_err();
    }
}
