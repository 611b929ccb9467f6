//! Runs a whole command, and keeps what it did.

use super::key::Cached;
use super::replay::{self, objects};
use super::{by_text, results};
use crate::error::CompileError;
use crate::manifest::last_compile;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::{effects, spans};
use kfarm_inputs::{Cause, Observation, Observed, Subject, Uncached};
use kfarm_process::{Finished, Limits, Runner, ScratchFolder, exit_status};
use kfarm_proto::{CommandResult, ManifestEntry};
use kfarm_telemetry::{OrLog, meter};
use kfarm_watch::Stops;
use prost::Message;
use std::io;
use std::time::Duration;
use tracing::debug;

/// Runs a known compiler. Returns its exit status, or else why it must run unwatched.
pub(crate) async fn run(
    session: &Session<'_>,
    cached: &Cached<'_>,
) -> Result<Result<u8, Uncached>, CompileError> {
    let Some(method) = session.watch_method() else {
        return by_text::run(session, cached).await;
    };
    // Without a folder of its own, the command's temporary files are seen like any others.
    let scratch = ScratchFolder::new().or_log("the command gets no temporary folder of its own");
    let scratch_path = scratch.as_ref().map(ScratchFolder::path);
    let scope = session.scope(Subject::Command, scratch_path);
    let observation = Observation::new(Stops::Filtered(method), scope);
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
    if let Some(scratch) = scratch {
        scratch.keep_unless_empty();
    }
    if observation.lacked_privileges() && !finished.status.success() {
        return Ok(Err(Cause::Unseen.because(
            "the compiler starts a set-user-id program or a tracer, which cannot be watched",
        )));
    }
    spans::note_diagnostics(&finished.stderr);
    conclude(session, cached, &observation, &finished, took).await?;
    Ok(Ok(exit_status(finished.status)))
}

/// Keeps and counts a run that has ended.
pub(crate) async fn conclude(
    session: &Session<'_>,
    cached: &Cached<'_>,
    observation: &Observation,
    finished: &Finished,
    took: Duration,
) -> Result<(), CompileError> {
    let Some(observed) = observation.finish(Some(cached.cache)).await else {
        return Ok(());
    };
    let is_confirmed = replay::confirm(
        session,
        cached,
        &cached.manifest,
        &observed.effects,
        finished,
    )
    .await;
    cached.respell_depfiles(&observed.effects)?;
    if is_confirmed {
        return Ok(());
    }
    let mut delta = StatsDelta::of_plain_compile(cached.source(), false);
    if finished.status.success() {
        let kept = keep(session, cached, observed, finished, took).await;
        delta.note_keeping(cached.source(), kept);
    } else {
        delta.note_uncached(cached.source(), &results::failed(finished));
    }
    session.record(&delta);
    Ok(())
}

/// Returns the reason if the result is not fit to keep.
async fn keep(
    session: &Session<'_>,
    cached: &Cached<'_>,
    observed: Observed,
    finished: &Finished,
    took: Duration,
) -> io::Result<Option<Uncached>> {
    let Observed {
        mut snapshot,
        mut effects,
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
        is_fallback: cached.is_fallback,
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
