//! What a coordinator does with the spans that clients send: count them, keep them, and export those that no one has.

use kfarm_proto::{Span, TraceRecord};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::metrics::COORDINATOR;
use kfarm_telemetry::names::{CACHE, COMPILE, FALLBACK};
use kfarm_telemetry::{Exporter, History};
use tokio::sync::mpsc::{Sender, channel};

/// Past this many records, a slow collector loses the new ones.
const BACKLOG: usize = 256;

pub struct Traces {
    history: Option<History>,
    to_exporter: Option<Sender<Vec<Span>>>,
}

impl Traces {
    pub fn start(history: Option<History>, exporter: Option<Exporter>) -> Self {
        let to_exporter = exporter.map(|mut exporter| {
            let (sender, mut records) = channel::<Vec<Span>>(BACKLOG);
            tokio::spawn(async move {
                let (mut waiting, mut was_failing) = (Vec::new(), false);
                while records.recv_many(&mut waiting, BACKLOG).await > 0 {
                    let mut spans = std::mem::take(&mut waiting).concat();
                    spans.retain(|span| Exporter::samples(&span.trace, None));
                    let failure = exporter.export(&spans).await.err();
                    failure
                        .iter()
                        .filter(|_| !was_failing)
                        .for_each(|error| tracing::warn!("cannot export traces: {error}"));
                    was_failing = failure.is_some();
                }
            });
            sender
        });
        Self {
            history,
            to_exporter,
        }
    }

    pub(super) async fn take(&self, record: TraceRecord) {
        for span in &record.spans {
            if span.name == COMPILE && !span.text(CACHE).is_empty() {
                COORDINATOR.cache_lookups.add(
                    &[
                        ("stage", "source"),
                        (
                            "outcome",
                            if span.text(CACHE) == "hit" {
                                "hit"
                            } else {
                                "miss"
                            },
                        ),
                    ],
                    1,
                );
            }
            span.texts
                .get(FALLBACK)
                .into_iter()
                .for_each(|reason| COORDINATOR.fallbacks.add(&[("reason", reason)], 1));
        }
        if let Some(sender) = self.to_exporter.as_ref().filter(|_| !record.exported) {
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
