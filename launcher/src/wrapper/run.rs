//! Runs a program that is no known compiler.

use super::handover::Handover;
use super::kind::Kind;
use crate::console::Ending;
use crate::error::{CompileError, WorkError};
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::step::{Key, Made, Step};
use crate::whole_command::{Use, Whole};
use crate::{fallback, spans};
use kfarm_compiler::CommandLine;
use kfarm_inputs::{Observation, Subject, Uncached};
use kfarm_process::{Finished, Limits, Runner, Spool, Streams, exit_status};
use kfarm_watch::Stops;
use tracing::debug;

/// The step's own fault is the end of a command that turns out to be no compile of its own.
type Error = WorkError<Ending>;

/// A program that may be a compiler itself, as a cached step.
struct Unknown<'a>(Whole<'a>);

impl Step for Unknown<'_> {
    type Error = Error;

    fn key(&self) -> &Key {
        &self.0.key
    }

    async fn run(&self, is_repeat: bool) -> Result<Made, Error> {
        let Whole {
            session, command, ..
        } = self.0;
        let (finished, observation) =
            watch(session, command, Kind::Unknown, Stops::EveryCall, is_repeat).await?;
        Ok(self
            .0
            .made(finished, session.observed(Some(&observation)).await, None))
    }
}

pub(crate) async fn run(
    session: &Session<'_>,
    command: &CommandLine,
    kind: Kind,
) -> Result<Ending, CompileError> {
    let whole = match kind {
        Kind::Wrapper => Err(Uncached::new(
            "wrapper",
            "the wrapper started no known compiler",
        )),
        _ => Whole::new(session, command, Use::UnknownProgram).map(Unknown),
    };
    let ended = match whole {
        Ok(step) => step.0.serve(&step).await,
        Err(reason) => watch(session, command, kind, Stops::Programs, false)
            .await
            .map(|(finished, _)| {
                spans::note_relayed(&finished.stderr);
                if compiles(command) {
                    session.record(&StatsDelta::of_uncached(command, &reason));
                }
                exit_status(finished.status)
            }),
    };
    match ended {
        Ok(status) => Ok(Ending::Exit(status)),
        Err(WorkError::Own(ending)) => Ok(ending),
        Err(WorkError::Other(error)) => Err(error),
    }
}

/// Runs a stock link of HIP, whichever offload driver it has. A launcher takes the place of each lld that would run LTO.
pub(crate) async fn run_hip_link(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Ending, CompileError> {
    if session.watch_method().is_none() {
        return Ok(Ending::Unchanged);
    }
    let observation = Observation::new(Stops::Programs, session.scope(Subject::Command, None));
    let handover = Handover::new(session, command, true)?;
    let watch = handover.attach(observation.watch());
    let runner = Runner::new(Limits::NONE)
        .with_standard_input()
        .watched_by(Some(&watch));
    let finished = runner
        .run(
            "the linker",
            &mut command.stock.command(),
            Streams::Inherited,
        )
        .await?;
    session.has_handed_over.set(handover.has_happened());
    Ok(Ending::Exit(exit_status(finished.status)))
}

/// Returns the run if the program has started no known compiler.
async fn watch(
    session: &Session<'_>,
    command: &CommandLine,
    kind: Kind,
    stops: Stops,
    is_repeat: bool,
) -> Result<(Finished<Spool>, Observation), Error> {
    if session.watch_method().is_none() {
        let mut ending = Ending::Unchanged;
        if compiles(command) {
            ending = fallback::leave_uncached(session, command, &Uncached::cannot_watch()).await?;
        }
        return Err(WorkError::Own(ending));
    }
    let observation = Observation::new(stops, session.scope(Subject::Command, None));
    let handover = Handover::new(session, command, false)?;
    let watch = handover.attach(observation.watch());
    let runner = Runner::new(Limits::NONE)
        .with_standard_input()
        .watched_by(Some(&watch));
    let mut program = command.stock.command();
    let finished = if kind == Kind::Wrapper {
        runner
            .run("the wrapper", &mut program, Streams::Inherited)
            .await?
    } else {
        let stage = if compiles(command) {
            "the compiler"
        } else {
            "the linker"
        };
        runner
            .in_slot(&session.slots)
            .run(stage, &mut program, Streams::relayed_unless(is_repeat))
            .await?
    };
    if observation.lacked_privileges() && !finished.status.success() {
        debug!(
            "running the command again unwatched, since it started a set-user-id program or a tracer"
        );
        return Err(WorkError::Own(Ending::Unchanged));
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
    if handover.has_happened() {
        return Err(WorkError::Own(Ending::Exit(exit_status(finished.status))));
    }
    Ok((finished, observation))
}

fn compiles(command: &CommandLine) -> bool {
    command.is_compile() || command.compiles_and_links()
}
