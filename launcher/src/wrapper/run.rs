//! Runs a program that is no known compiler.

use super::handover::Handover;
use super::kind::Kind;
use crate::error::CompileError;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::whole_command::{self, Cached};
use crate::{fallback, spans};
use kfarm_compiler::CommandLine;
use kfarm_inputs::{Observation, Subject, Uncached};
use kfarm_process::{Limits, Runner, exit_status};
use kfarm_telemetry::meter;
use kfarm_watch::Stops;
use tracing::debug;

/// Returns the exit status, or `None` if the command can run unchanged.
pub(crate) async fn run(
    session: &Session<'_>,
    command: &CommandLine,
    kind: Kind,
) -> Result<Option<u8>, CompileError> {
    let cached = match kind {
        Kind::Wrapper => Err(Uncached::new(
            "wrapper",
            "the wrapper started no known compiler",
        )),
        _ => Cached::as_typed(session, command),
    };
    if let Ok(cached) = &cached
        && whole_command::repeat(session, cached).await
    {
        return Ok(Some(0));
    }
    if session.watch_method().is_none() {
        return match compiles(command) {
            true => fallback::leave_uncached(session, command, &Uncached::cannot_watch()).await,
            false => Ok(None),
        };
    }

    let stops = if cached.is_ok() {
        Stops::EveryCall
    } else {
        Stops::Programs
    };
    let observation = Observation::new(stops, session.scope(Subject::Command, None));
    let handover = Handover::new(session, command)?;
    let watch = handover.attach(observation.watch());
    let runner = Runner::new(Limits::NONE)
        .with_standard_input()
        .watched_by(Some(&watch));
    let mut program = command.stock.command();
    let (finished, took) = match kind {
        Kind::Wrapper => meter::measure(runner.attend("the wrapper", &mut program)).await,
        _ => {
            let stage = if compiles(command) {
                "the compiler"
            } else {
                "the linker"
            };
            meter::measure(runner.in_slot(&session.slots).relay(stage, &mut program)).await
        }
    };
    let finished = finished?;
    if observation.lacked_privileges() && !finished.status.success() {
        debug!(
            "running the command again unwatched, since it started a set-user-id program or a tracer"
        );
        return Ok(None);
    }
    session.has_handed_over.set(handover.has_happened());
    let seen = if handover.has_happened() {
        Kind::Wrapper
    } else {
        Kind::Unknown
    };
    if seen != kind && command.is_compile() && finished.status.success() {
        seen.remember(session, &command.stock.program).await;
    }
    if !handover.has_happened() {
        spans::note_diagnostics(&finished.stderr);
        match cached {
            Ok(cached) => {
                whole_command::conclude(session, &cached, &observation, &finished, took).await?
            }
            Err(reason) if compiles(command) => {
                session.record(&StatsDelta::of_uncached(command, &reason))
            }
            Err(_) => {}
        }
    }
    Ok(Some(exit_status(finished.status)))
}

fn compiles(command: &CommandLine) -> bool {
    command.is_compile() || command.compiles_and_links()
}
