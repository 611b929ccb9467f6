//! The one way to run a tool: wait for a slot, apply the limits, log the command and record a span.

use crate::environment::{self, NESTED};
use crate::failure::run_failure;
use crate::invocation::Invocation;
use crate::limits::Limits;
use crate::running::{self, Finished};
use crate::slots::{Slot, Slots};
use crate::spool::Spool;
use crate::streams::Streams;
use crate::{confinement, heap, signals};
use kfarm_proto::{Failure, FailureKind};
use kfarm_telemetry::names::{SLOT_WAIT, STAGE, WAITED_SECONDS};
use kfarm_watch::Watch;
use rustix::process::Signal;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::time::Instant;
use tokio::process::Command;
use tracing::debug;

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    limits: Limits,
    slots: Option<&'a Slots>,
    is_traced: bool,
    temporary_folder: Option<&'a Path>,
    readable: Option<&'a [PathBuf]>,
    watch: Option<&'a Watch>,
    reads_input: bool,
}

impl<'a> Runner<'a> {
    /// Runs tools at once, unconfined and without a span. That suits a quick question such as
    /// `--version`.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            slots: None,
            is_traced: false,
            temporary_folder: None,
            readable: None,
            watch: None,
            reads_input: false,
        }
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Records a span for each tool.
    pub fn traced(self) -> Self {
        Self {
            is_traced: true,
            ..self
        }
    }

    /// Makes each tool wait for a slot, and records a span for the time that it holds the slot.
    pub fn in_slot(self, slots: &'a Slots) -> Self {
        Self {
            slots: Some(slots),
            ..self.traced()
        }
    }

    /// Makes the folder the `TMPDIR` of each tool whose command sets none.
    pub fn with_temporary_folder(self, folder: &'a Path) -> Self {
        Self {
            temporary_folder: Some(folder),
            ..self
        }
    }

    /// Lets each tool read only `readable` and the system's libraries, and write only its temporary
    /// folder. `None` leaves tools unconfined.
    pub fn confined_to(self, readable: Option<&'a [PathBuf]>) -> Self {
        Self { readable, ..self }
    }

    /// Gives tools this process's standard input, since a source may include `/dev/stdin`.
    pub fn with_standard_input(self) -> Self {
        Self {
            reads_input: true,
            ..self
        }
    }

    /// Reports each path that the tools use.
    pub fn watched_by(self, watch: Option<&'a Watch>) -> Self {
        Self { watch, ..self }
    }

    /// Runs a tool and collects what it prints. `stage` names it in errors, as in "the host
    /// frontend".
    ///
    /// A tool that exits with an error has still run, so that is no `Failure`.
    pub async fn capture(self, stage: &str, command: &mut Command) -> Result<Finished, Failure> {
        let finished = self.run(stage, command, Streams::Captured).await?;
        let mut finished = Finished {
            status: finished.status,
            stdout: finished.stdout.to_vec().map_err(Failure::environment)?,
            stderr: finished.stderr.to_vec().map_err(Failure::environment)?,
        };
        self.limits
            .check_memory(stage, finished.status, &finished.stderr_text())?;
        finished.drop_loader_warnings();
        Ok(finished)
    }

    /// As `capture`, for a tool that must behave just as it would on this process's streams.
    pub async fn run(
        self,
        stage: &str,
        command: &mut Command,
        streams: Streams,
    ) -> Result<Finished<Spool>, Failure> {
        let has_own = command
            .as_std()
            .get_envs()
            .any(|(name, _)| name == "TMPDIR");
        if let Some(folder) = self.temporary_folder.filter(|_| !has_own) {
            command.env("TMPDIR", folder);
        }
        if let Some(readable) = self.readable {
            confinement::confine(command, readable, self.temporary_folder)
                .map_err(Failure::environment)?;
        }
        let Some(slots) = self.slots else {
            let run = self.run_now(stage, command, streams);
            return if self.is_traced {
                kfarm_telemetry::span(span_name(stage), run).await
            } else {
                run.await
            };
        };
        let asked = Instant::now();
        let _slot = wait_for_slot(slots, stage).await;
        if !self.watch.is_some_and(Watch::hands_over) {
            command.env(NESTED, "1");
        }
        let run = async {
            let start = Instant::now();
            kfarm_telemetry::annotate(|span| {
                span.count(WAITED_SECONDS, (start - asked).as_secs_f64());
            });
            let ended = self.run_now(stage, command, streams).await;
            kfarm_telemetry::meter::add(start.elapsed());
            ended
        };
        kfarm_telemetry::work(span_name(stage), run).await
    }

    async fn run_now(
        self,
        stage: &str,
        command: &mut Command,
        streams: Streams,
    ) -> Result<Finished<Spool>, Failure> {
        // The environment is never logged, since it may hold a token.
        let line = Invocation::of_command(command.as_std());
        debug!("running {stage}: {line}");
        self.prepare(command, streams);
        let start = Instant::now();
        let is_confined = self.readable.is_some();
        let ended = running::run(command, self.limits.time, streams, self.watch, is_confined).await;
        let Some(finished) = ended.map_err(|error| run_failure(stage, &error))? else {
            let limit = humantime::format_duration(self.limits.time);
            let message = format!("{stage} ran past the time limit of {limit}");
            return Err(Failure::new(FailureKind::TimeLimit, message));
        };
        let (time, status) = (start.elapsed(), finished.status);
        debug!("{stage} ended after {time:.3?} ({status})");
        Ok(finished)
    }

    fn prepare(self, command: &mut Command, streams: Streams) {
        if !self.reads_input {
            command.stdin(Stdio::null());
        }
        environment::withhold_secrets(command.as_std_mut());
        if self.watch.is_some() {
            environment::withhold_own_variables(command.as_std_mut());
        }
        // A larger heap must not push the user's own command past the user's limit.
        let is_known_compiler = self.watch.is_some_and(|watch| !watch.hands_over());
        if streams == Streams::Captured || is_known_compiler && !Limits::is_memory_scarce() {
            heap::tune(command);
        }
        self.limits.apply(command);
        // The signal comes when the spawning thread ends, so tools are never started from a pool's
        // threads.
        signals::send_when_orphaned(command, Signal::TERM);
    }
}

/// Records a span unless a slot is free at once.
async fn wait_for_slot(slots: &Slots, stage: &str) -> Slot {
    let mut slot = pin!(slots.acquire(kfarm_telemetry::meter::expected()));
    tokio::select! {
        biased;
        slot = &mut slot => return slot,
        () = std::future::ready(()) => {}
    }
    let wait = kfarm_telemetry::open_with(SLOT_WAIT, STAGE, span_name(stage));
    kfarm_telemetry::within(wait, slot).await
}

/// What a trace calls a stage.
fn span_name(stage: &str) -> &str {
    match stage {
        "the device backend" | "the host backend" => "codegen",
        "LLVM's check of a piece" => "check",

        other => other.trim_start_matches("the "),
    }
}
