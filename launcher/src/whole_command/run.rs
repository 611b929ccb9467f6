//! A known compiler's command as a cached step.

use super::by_text::ByText;
use super::command::Whole;
use super::key::Use;
use super::private_files::PrivateFiles;
use super::{nvcc, remote};
use crate::console::Ending;
use crate::error::{CompileError, Fallback, WorkError};
use crate::executor::Farm;
use crate::fallback;
use crate::rare::rarely;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::step::{Key, Made, Step};
use crate::tool_run::STEP_FAILED;
use kfarm_compiler::nvcc::is_nvcc;
use kfarm_compiler::{CommandLine, Unsupported, program};
use kfarm_inputs::{Cause, Observation, Scope, Subject, Uncached};
use kfarm_process::{Limits, Runner, ScratchFolder, Streams};
use kfarm_telemetry::OrLog;
use kfarm_watch::{Method, Stops};
use std::cell::Cell;
use std::path::Path;

pub(super) struct Watched<'a> {
    pub whole: &'a Whole<'a>,
    /// Why an offload source is not split, which is counted unless it is a hit.
    pub unsplit: &'a Cell<Option<StatsDelta>>,
}

/// Runs a compile as the user typed it, and caches it whole if it can. `reason` says why an offload
/// source is not split.
pub(crate) async fn run(
    session: &Session<'_>,
    command: &CommandLine,
    reason: Option<&Unsupported>,
) -> Result<Ending, CompileError> {
    let settings = session.settings;
    let unsplit = &Cell::new(match reason {
        Some(reason) if !reason.is_fallback() => {
            Some(StatsDelta::of_whole_module(command, reason.code(), reason))
        }
        Some(reason) if settings.strict || !settings.writes_outputs() => {
            return Err(reason.clone().into());
        }
        Some(reason) => Some(StatsDelta::of_fallback(
            command,
            &Fallback::new(reason.code(), reason),
        )),
        None => None,
    });
    let ended = match &Whole::new(session, command, Use::Compile) {
        Err(reason) => Err(WorkError::Own(reason.clone())),
        Ok(whole) => serve(&Watched { whole, unsplit }).await,
    };
    match ended {
        Ok(status) => Ok(Ending::Exit(status)),
        Err(WorkError::Other(error)) => Err(error),
        Err(WorkError::Own(reason)) => {
            if let Some(delta) = unsplit.take().filter(|_| settings.writes_outputs()) {
                session.record(&delta);
            }
            rarely(|| fallback::leave_uncached(session, command, &reason)).await
        }
    }
}

async fn serve(step: &Watched<'_>) -> Result<u8, WorkError<Uncached>> {
    let ended = step.whole.serve(step).await;
    if matches!(&ended, Err(WorkError::Own(reason)) if *reason == Uncached::cannot_watch())
        && let Some(by_text) = rarely(|| ByText::new(step.whole)).await
    {
        return rarely(|| step.whole.serve(&by_text)).await;
    }
    ended
}

impl Watched<'_> {
    fn scope(&self) -> Scope {
        let whole = self.whole;
        let mut scope = whole.session.scope(Subject::Command, None);
        // nvcc's line tables hold the size and the time of each file.
        scope.opens_as_source = if whole.command.has_device_debug_info() {
            0
        } else {
            u32::MAX
        };
        if whole.is_named_by_real_path {
            scope.in_key = program::way_to_itself(&whole.run.program);
        }
        scope
    }

    async fn run_as_typed(
        &self,
        method: Method,
        is_repeat: bool,
    ) -> Result<Made, WorkError<Uncached>> {
        let Whole {
            session, command, ..
        } = self.whole;
        // Without a folder of its own, the command's temporary files are seen like any others.
        let scratch =
            ScratchFolder::new().or_log("the command gets no temporary folder of its own");
        let scratch_path = scratch.as_ref().map(ScratchFolder::path);
        let private = PrivateFiles::new(self.whole, scratch_path)?;
        private.write()?;
        let observation = Observation::new(
            Stops::Filtered(method),
            Scope {
                scratch: scratch_path.map(Into::into),
                ..self.scope()
            },
        );
        // Limits guard against clang's GPU backend. Any other compile runs as it would without kfarm.
        let limits = if command.may_offload() {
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
        let streams = Streams::relayed_unless(is_repeat);
        let finished = runner
            .run("the compiler", &mut private.run.command(), streams)
            .await?;
        let object = private.finish()?;
        if let Some(scratch) = scratch {
            scratch.keep_unless_empty();
        }
        if observation.lacked_privileges() && !finished.status.success() {
            let reason =
                "the compiler starts a set-user-id program or a tracer, which cannot be watched";
            return Err(WorkError::Own(Cause::Unseen.because(reason)));
        }
        Ok(self
            .whole
            .made(finished, session.observed(Some(&observation)).await, object))
    }

    /// Runs the command in the best way that works. `real` is the compiler's real path.
    async fn run_anywhere(
        &self,
        real: &Path,
        method: Method,
        is_repeat: bool,
    ) -> Result<Made, WorkError<Uncached>> {
        let whole = self.whole;
        if whole.must_run_as_typed.get() {
            return self.run_as_typed(method, is_repeat).await;
        }
        let farm = Farm::of(whole.session);
        if !is_nvcc(real) {
            if let Some(farm) = farm
                && let Some(made) =
                    rarely(async || remote::run(whole, &farm, &self.scope()).await).await?
            {
                return Ok(whole.narrowed(made));
            }
            return self.run_as_typed(method, is_repeat).await;
        }
        let reason =
            match rarely(async || nvcc::run(whole, farm.as_ref(), &self.scope()).await).await {
                Ok(made) => return Ok(whole.narrowed(made)),
                Err(WorkError::Own(reason)) => reason,
                Err(error) => return Err(error),
            };
        let made = self.run_as_typed(method, is_repeat).await?;
        if made.status == 0 && reason.code == STEP_FAILED && whole.session.settings.strict {
            return Err(CompileError::fallback(STEP_FAILED, reason.message).into());
        } else if made.status == 0 {
            whole.session.record(&StatsDelta::of_whole_module(
                whole.command,
                &reason.code,
                &reason.message,
            ));
        }
        Ok(made)
    }
}

impl Step for Watched<'_> {
    /// The step's own fault says why the command must run unwatched.
    type Error = WorkError<Uncached>;

    fn key(&self) -> &Key {
        &self.whole.key
    }

    async fn run(&self, is_repeat: bool) -> Result<Made, Self::Error> {
        let Whole { session, run, .. } = self.whole;
        // A batch that only fills the cache must not let the compiler write its outputs.
        if !session.settings.writes_outputs() {
            return Err(WorkError::Own(Uncached::turned_off()));
        }
        if let Some(delta) = self.unsplit.take() {
            session.record(&delta);
        }
        let method = session
            .watch_method()
            .ok_or(WorkError::Own(Uncached::cannot_watch()))?;
        let real = program::real_path(&run.program).unwrap_or_default();
        let mut made = self.run_anywhere(&real, method, is_repeat).await?;
        if self.whole.is_named_by_real_path && !made.snapshot.has_file(&real) {
            made.snapshot.spoil(
                Cause::Changed.because("the compiler's name has come to lead to another program"),
            );
        }
        Ok(made)
    }
}
