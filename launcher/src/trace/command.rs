//! Records one launcher, and hands its spans on.

use super::{BUILD_LOG, PATIENCE};
use crate::command_line::CommandLine;
use crate::outputs::show;
use crate::session::Session;
use crate::settings::user_name;
use crate::stats::{Stats, source_of};
use kfarm_proto::{Span, TraceRecord};
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Context, Exporter, Log, Process};
use std::collections::HashMap;
use std::path::Path;

/// Each span follows its parent.
fn inherit(spans: &mut [Span]) {
    let mut places: HashMap<String, usize> = HashMap::new();
    for place in 0..spans.len() {
        if let (before, [span, ..]) = spans.split_at_mut(place)
            && let Some(parent) = places.get(&span.parent).map(|&at| &before[at])
        {
            for key in INHERITED {
                parent.texts.get(key).map(|text| span.texts.entry(key.to_owned()).or_insert_with(|| text.clone()));
                parent.number(key).map(|number| span.numbers.entry(key.to_owned()).or_insert(number));
            }
        }
        places.insert(spans[place].id.clone(), place);
    }
}

fn describe(root: &mut Span, command: &CommandLine, stats: &Stats, status: u8) {
    let (source, has_compiled) = (source_of(&command.stock), stats.plain_misses + stats.plain_hits > 0);
    if source.is_none() && !has_compiled && !command.stock.has("-c") {
        root.name = LINK.to_owned();
    } else {
        let is_hit =
            stats.source_hits + stats.plain_hits > 0 && stats.compiles + stats.plain_misses == stats.source_hits;
        root.set(CACHE, if is_hit { "hit" } else { "miss" });
    }
    let file = source.or(command.stock.value_of("-o").map(Path::new)).unwrap_or(&command.stock.program);
    root.set(FILE, file.display())
        .set(FOLDER, std::env::current_dir().unwrap_or_default().display())
        .set(USER, user_name());
    root.count(KERNELS, stats.kernels as f64)
        .count(KERNEL_HITS, stats.hits as f64)
        .count(SAVED_SECONDS, stats.time_saved_seconds);
    let is_fallback = |reason: &String| stats.fallbacks.contains_key(reason) || stats.takeovers.contains_key(reason);
    if let Some(incident) = stats.recent.iter().rfind(|incident| is_fallback(&incident.reason)) {
        root.set(FALLBACK, &incident.reason).set(FALLBACK_MESSAGE, &incident.message);
    }
    if !stats.repairs.is_empty() {
        root.set(REPAIRS, stats.repairs.keys().cloned().collect::<Vec<_>>().join(","));
    } else if status == 0 {
        root.texts.remove(DIAGNOSTICS);
    }
    root.error = if status == 0 { String::new() } else { format!("exit status {status}") };
}

/// For a launcher that is part of no `kfarm run`. A hit does not wait for the farm.
async fn publish(session: &Session<'_>, spans: Vec<Span>, parent: Option<Context>) {
    let (settings, trace) = (session.settings, spans[0].trace.clone());
    let log = settings.history().and_then(|history| match parent {
        Some(_) => history.log(&trace[16..]).inspect(|log| drop(log.append(&spans))),
        None => history.append_loose(&spans).ok(),
    });
    let is_wanted = Exporter::is_wanted();
    let export = async {
        if is_wanted && Exporter::samples(&trace, parent.as_ref()) {
            Exporter::for_one_try()?.export(&spans).await?;
        }
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(())
    };
    let to_farm = async {
        let has_fallen_back = !session.total.borrow().stats.fallbacks.is_empty();
        let connection = match session.connection.take() {
            None if has_fallen_back => settings.connect(settings.url.as_ref()?, false, PATIENCE).await.ok()?,
            connection => connection?,
        };
        let build = log.map_or_else(|| trace[16..].to_owned(), |log| log.id);
        let exported = is_wanted || parent.as_ref().is_some_and(|parent| !parent.is_sampled);
        connection.farm().record_trace(TraceRecord { build, spans: spans.clone(), exported }).await.ok()
    };
    let (exported, _) = futures::join!(tokio::time::timeout(PATIENCE, export), tokio::time::timeout(PATIENCE, to_farm));
    if let Some(error) =
        exported.unwrap_or_else(|_| Err("the collector did not answer".into())).err().filter(|_| settings.verbose)
    {
        show(format!("kfarm: the trace was not exported: {error}\n"));
    }
}

/// `work` gives the exit status, or `None` for a command that is not kfarm's, of which nothing is kept.
pub(crate) async fn command(
    session: &Session<'_>,
    command: &CommandLine,
    work: impl Future<Output = Option<u8>>,
) -> Option<u8> {
    let settings = session.settings;
    let limit = if settings.history_size == 0 { u64::MAX } else { settings.history_size };
    let of_build = std::env::var_os(BUILD_LOG).and_then(|path| Log::at(path.as_ref(), limit));
    let is_traced = of_build.is_some() || settings.history().is_some() || Exporter::is_wanted();
    let process = is_traced.then(|| Process { service: "kfarm", name: kfarm_toolchain::host_name() });
    let parent = Context::inherited();
    let (status, mut spans) = kfarm_telemetry::record(process, parent.clone(), COMPILE, work).await;
    if let Some((root, status)) = spans.first_mut().zip(status) {
        describe(root, command, &session.total.borrow().stats, status);
        inherit(&mut spans);
        // The file is not there on a machine that does not share it.
        if of_build.filter(|log| log.stored().is_some()).is_none_or(|log| log.append(&spans).is_err()) {
            publish(session, spans, parent).await;
        }
    }
    status
}
