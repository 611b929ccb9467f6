//! Hands a launcher's spans on: to its build's file, or else to the history, the collector and the
//! farm.

use crate::console::show;
use crate::session::Session;
use kfarm_proto::{Span, TraceRecord};
use kfarm_settings::Settings;
use kfarm_telemetry::{Context, Exporter, Log, OrLog};
use std::error::Error;
use std::time::Duration;
use tokio::time::timeout;

/// This variable names the file of the build that a launcher is part of. The process that set it
/// passes the spans on.
pub(super) const BUILD_LOG: &str = "KFARM_BUILD_LOG";

/// The most time that a collector or a coordinator that does not answer may add.
pub(super) const PATIENCE: Duration = Duration::from_millis(200);

const NOT_KEPT: &str = "the history lacks this command";
const NOT_SENT: &str = "the farm lacks this command's trace";

/// The file of the `kfarm run` that this launcher is part of.
pub(super) fn build_log(settings: &Settings) -> Option<Log> {
    let limit = settings.history_limit();
    Log::at(std::env::var_os(BUILD_LOG)?.as_ref(), limit)
}

pub(super) async fn publish(
    session: &Session<'_>,
    spans: &[Span],
    parent: Option<&Context>,
    build: Option<Log>,
) {
    // The build's file is not there on a machine that does not share it.
    let appended = build.filter(|log| log.stored().is_some()).and_then(|log| {
        let left_out = log
            .append(spans)
            .or_log("cannot add to the build's trace")?;
        Some((log.id, left_out))
    });
    let (build_id, spans) = match &appended {
        Some((_, left_out)) if left_out.is_empty() => return,
        Some((id, left_out)) => (id.clone(), &left_out[..]),
        None => {
            let log = keep_in_history(session.settings, spans, parent);
            (
                log.map_or_else(|| spans[0].trace[16..].to_owned(), |log| log.id),
                spans,
            )
        }
    };
    let (exported, sent) = futures::join!(
        timeout(PATIENCE, export(spans, parent)),
        timeout(PATIENCE, send_to_farm(session, build_id, spans, parent))
    );
    sent.or_log(NOT_SENT);
    if let Err(error) = exported.unwrap_or_else(|_| Err("the collector did not answer".into())) {
        tracing::debug!("the trace was not exported: {error}");
        if session.settings.verbose {
            show(format!("kfarm: the trace was not exported: {error}\n"));
        }
    }
}

pub(super) fn keep_in_history(
    settings: &Settings,
    spans: &[Span],
    parent: Option<&Context>,
) -> Option<Log> {
    let history = settings.history()?;
    if parent.is_none() {
        return history.append_loose(spans).or_log(NOT_KEPT);
    }
    let log = history.log(&spans[0].trace[16..])?;
    log.append(spans).or_log(NOT_KEPT);
    Some(log)
}

async fn export(
    spans: &[Span],
    parent: Option<&Context>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    if Exporter::is_wanted() && Exporter::samples(&spans[0].trace, parent) {
        Exporter::for_one_try()?.export(spans).await?;
    }
    Ok(())
}

/// A hit has no connection, and does not wait for one.
async fn send_to_farm(
    session: &Session<'_>,
    build: String,
    spans: &[Span],
    parent: Option<&Context>,
) {
    let mut connection = session.connection.take();
    let has_fallen_back = !session.total.borrow().stats.fallbacks.is_empty();
    if connection.is_none()
        && has_fallen_back
        && let Some(url) = &session.settings.url
    {
        connection = session
            .settings
            .connect(url, false, PATIENCE)
            .await
            .or_log(NOT_SENT);
    }
    let Some(connection) = connection else { return };
    let record = TraceRecord {
        build,
        spans: spans.to_vec(),
        exported: Exporter::is_wanted() || parent.is_some_and(|parent| !parent.is_sampled),
    };
    connection
        .farm()
        .record_trace(record)
        .await
        .or_log(NOT_SENT);
}
