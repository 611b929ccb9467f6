//! Records the spans of one launcher.

use super::inherit::{inherit, place_jobs};
use super::progress;
use super::publish::{build_log, publish};
use crate::console::Ending;
use crate::session::Session;
use kfarm_compiler::CommandLine;
use kfarm_process::{Slots, host_name};
use kfarm_proto::{Digest, Span};
use kfarm_settings::user_name;
use kfarm_telemetry::names::*;
use kfarm_telemetry::stats::{Incident, Stats};
use kfarm_telemetry::{Context, Exporter, Process};
use std::os::unix::ffi::OsStrExt;

/// Nothing is kept of a command that is to run unchanged.
pub(crate) async fn command(
    session: &Session<'_>,
    command: &CommandLine,
    work: impl Future<Output = Ending>,
) -> Ending {
    let build = build_log(session.settings);
    let is_traced =
        build.is_some() || session.settings.history().is_some() || Exporter::is_wanted();
    let process = is_traced.then(|| Process {
        service: "kfarm",
        name: host_name(),
    });
    let parent = Context::inherited();
    let work = async {
        kfarm_telemetry::annotate(|root| identify(root, command));
        progress::report_during(session.settings, parent.as_ref(), work).await
    };
    let (status, mut spans) =
        kfarm_telemetry::record(process, parent.clone(), COMPILE, Box::pin(work)).await;
    if let (Some(root), Ending::Exit(status)) = (spans.first_mut(), status)
        && !session.has_handed_over.get()
    {
        describe(root, command, session, status);
        place_jobs(&mut spans);
        inherit(&mut spans);
        publish(session, &spans, parent.as_ref(), build).await;
    }
    status
}

/// Notes what is known before the command runs.
fn identify(root: &mut Span, command: &CommandLine) {
    let stock = &command.stock;
    let output = crate::spans::output(command);
    root.set(FILE, crate::spans::subject(command));
    root.set(OUTPUT, output.unwrap_or_default().display());
    let words = stock.args.iter().map(|word| word.as_bytes());
    let flags: Vec<&[u8]> = words.filter(|word| !word.contains(&b'/')).collect();
    root.set(FLAGS, Digest::of(&flags.join(&0)).short());
    root.set(
        FOLDER,
        std::env::current_dir().unwrap_or_default().display(),
    );
    root.set(USER, user_name());
}

fn describe(root: &mut Span, command: &CommandLine, session: &Session<'_>, status: u8) {
    let total = session.total.borrow();
    let stats = &total.stats;
    let has_compiled = stats.plain_misses + stats.plain_hits > 0;
    let is_hit = total.is_hit() && stats.file_misses() == 0;
    if command.source().is_none() && !has_compiled && !command.stock.has("-c") {
        root.name = LINK.to_owned();
    } else {
        root.set(CACHE, if is_hit { "hit" } else { "miss" });
    }
    if !is_hit {
        describe_conditions(root, command, session);
    }
    root.count(FILE_HITS, stats.file_hits() as f64);
    root.count(FILE_MISSES, stats.file_misses() as f64);
    root.count(REMOTE_HITS, stats.remote_hits as f64);
    if let Some(incident) = stats.recent_uncached.last().filter(|_| status == 0) {
        root.set(UNCACHED, &incident.message);
    }
    root.count(KERNELS, stats.kernels as f64);
    root.count(KERNEL_HITS, stats.hits as f64);
    root.count(SAVED_SECONDS, stats.time_saved_seconds);
    describe_incidents(root, stats);
    if !total.repairs.is_empty() {
        root.set(REPAIRS, Vec::from_iter(total.repairs.clone()).join(","));
    } else if status == 0 {
        root.texts.remove(DIAGNOSTICS);
    }
    root.error = if status == 0 {
        String::new()
    } else {
        format!("exit status {status}")
    };
}

/// Notes what advice needs to know of a command that did some work.
fn describe_conditions(root: &mut Span, command: &CommandLine, session: &Session<'_>) {
    let settings = session.settings;
    root.count(SLOTS, settings.slots.get() as u32);
    root.count(CORES, Slots::default_count().get() as u32);
    if let Some(base) = &settings.base_dir {
        root.set(
            BASE_FOLDER,
            base.canonicalize().as_ref().unwrap_or(base).display(),
        );
    }
    if let Some(contents) = command
        .source()
        .and_then(|source| kfarm_inputs::digest_of(&source))
    {
        root.set(CONTENTS, contents.short());
    }
}

fn describe_incidents(root: &mut Span, stats: &Stats) {
    for Incident {
        reason, message, ..
    } in &stats.recent
    {
        if stats.fallbacks.contains_key(reason) || stats.takeovers.contains_key(reason) {
            root.set(FALLBACK, reason).set(FALLBACK_MESSAGE, message);
        } else if stats.plain_misses > 0 {
            root.set(WHOLE, reason).set(WHOLE_MESSAGE, message);
        }
    }
}
