//! Runs a whole command, and keeps what it did.

use super::key::Cached;
use super::replay::objects;
use super::{by_text, results};
use crate::console::{show, show_output};
use crate::effects;
use crate::error::CompileError;
use crate::manifest::last_compile;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use kfarm_inputs::{Cause, Observation, Observed, Subject, Uncached};
use kfarm_process::{Finished, Limits, Runner, ScratchFolder, exit_status};
use kfarm_proto::{CommandResult, ManifestEntry};
use kfarm_telemetry::{OrLog, meter};
use prost::Message;
use std::io;

use std::time::Duration;
use tracing::debug;

/// Runs the command. Returns its exit status, or else why it must run unwatched. `is_fallback` says
/// that kfarm should have split it.
pub(crate) async fn run(
    session: &Session<'_>,
    cached: &Cached<'_>,
    is_fallback: bool,
) -> Result<Result<u8, Uncached>, CompileError> {
    let Some(method) = session.watch_method() else {
        return by_text::run(session, cached).await;
    };
    // Without a folder of its own, the command's temporary files are seen like any others.
    let scratch = ScratchFolder::new().or_log("the command gets no temporary folder of its own");
    let scratch_path = scratch.as_ref().map(ScratchFolder::path);
    let observation = Observation::new(method, session.scope(Subject::Command, scratch_path));
    // Limits guard against clang's GPU backend. Any other compile runs as it would without kfarm.
    let limits = if cached.command.may_offload() {
        session.settings.limits
    } else {
        Limits::NONE
    };
    let mut runner = Runner::new(limits)
        .in_slot(&session.slots)
        .with_standard_input()
        .watched_by(Some(observation.watch()));
    if let Some(folder) = scratch_path {
        runner = runner.with_temporary_folder(folder);
    }

    let mut command = cached.whole.run.command();
    let (finished, took) = meter::measure(runner.relay(results::STAGE, &mut command)).await;
    let finished = finished?;
    let observed = observation.finish(Some(cached.cache)).await;
    if let Some(scratch) = scratch {
        scratch.keep_unless_empty();
    }
    let Some(observed) =
        observed.filter(|observed| finished.status.success() || !observed.has_set_id_program)
    else {
        return Ok(Err(Cause::Unseen.because(
            "the compiler starts a set-user-id program, which cannot be watched",
        )));
    };

    cached.respell_depfiles(&observed.effects)?;
    show_output(&finished.stdout);
    show(&finished.stderr);
    let mut delta = StatsDelta::of_plain_compile(cached.source(), false);
    if finished.status.success() {
        let kept = keep(session, cached, observed, &finished, took, is_fallback).await;
        delta.note_keeping(cached.source(), kept);
    } else {
        delta.note_uncached(cached.source(), &results::failed(&finished));
    }
    session.record(&delta);
    Ok(Ok(exit_status(finished.status)))
}

/// Returns the reason if the result is not fit to keep.
async fn keep(
    session: &Session<'_>,
    cached: &Cached<'_>,
    observed: Observed,
    finished: &Finished,
    took: Duration,
    is_fallback: bool,
) -> io::Result<Option<Uncached>> {
    let Observed {
        mut snapshot,
        mut effects,
        ..
    } = observed;
    // Objects are written last, since a build tool that finds one trusts the other files.
    effects
        .written
        .sort_by_key(|file| cached.is_object(&file.path));
    cached.restrict(
        &mut snapshot,
        &effects,
        [&finished.stdout, &finished.stderr],
        session.base.as_ref(),
    );

    let cache = cached.cache;
    let result = CommandResult {
        standard_output: finished.stdout.clone().into(),
        is_fallback,
        terminal: Some(results::terminal()),
        ..effects::to_record(&effects)
    };
    let entry = ManifestEntry {
        facts: Some(
            cache
                .keep_blob(snapshot.as_message().encode_to_vec().into())
                .await?,
        ),
        identity: Some(
            cache
                .keep_blob(cached.identity.encode_to_vec().into())
                .await?,
        ),
        diagnostics: finished.stderr.clone().into(),
        millis: took.as_millis() as u64,
        command: Some(result),
        ..ManifestEntry::default()
    };
    for (object, entry) in objects(cached, &entry) {
        last_compile::note_miss(cache, object, &entry, &cached.identity, &snapshot, &[]).await;
    }
    if let Some(reason) = snapshot.why_unrepeatable() {
        return Ok(Some(reason));
    }
    effects::keep(cache, &effects).await?;
    debug!("keeping the command's outputs in the source manifest");
    cached.manifest.add(entry).await?;
    Ok(None)
}
