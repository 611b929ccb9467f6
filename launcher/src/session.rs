//! What every command that runs tools needs: the settings, a share of the cores, a folder, and a clean end.

use crate::executor::Executor;
use crate::outputs::show;
use crate::settings::{Role, STRICT, Settings};
use crate::signals;
use crate::stats::{self, StatsDelta};
use crate::error::{Fallback, CompileError};
use kfarm_agent::{run_failure, scratch_folder, span_name};
use kfarm_cache::DiskCache;
use kfarm_toolchain::{Base, Finished, Invocation, Jobserver, Limits, Slots, diagnostics};
use kfarm_transport::Connection;
use std::cell::{OnceCell, RefCell};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use tempfile::TempDir;
use tokio::process::Command;

/// Set for all that kfarm runs in a slot. A kfarm in there, as behind a link that `mpicxx` calls, must not wait for
/// another slot, which might never come.
pub(crate) const NESTED: &str = "KFARM_NESTED";

pub(crate) const FAILURE: u8 = 1;
pub(crate) const USAGE: u8 = 2;

pub(crate) struct Session<'a> {
    pub settings: &'a Settings,
    pub slots: Slots,
    pub cache: Option<DiskCache>,
    pub base: Option<Base>,
    /// All that was recorded.
    pub total: RefCell<StatsDelta>,
    /// To the farm that served the command.
    pub connection: RefCell<Option<Connection>>,
    scratch: OnceCell<TempDir>,
}

pub(crate) fn report(cause: impl std::fmt::Display, hint: Option<&str>, status: u8) -> u8 {
    show(format!("kfarm: error: {cause}\n{}", hint.map(|hint| format!("kfarm: hint: {hint}\n")).unwrap_or_default()));
    status
}

/// As a shell would give it.
pub(crate) fn exit_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(FAILURE, |code| code as u8)
}

impl<'a> Session<'a> {
    /// The work's result, or the status to exit with.
    pub fn run<T>(
        settings: &'a Settings,
        jobserver: Option<Jobserver>,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> Result<T, u8> {
        // One thread starts every tool. It also does every write to the cache, so none is left half done.
        let ended = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
            let mut slots = Slots::new(settings.slots, Slots::default_folder().as_deref(), jobserver);
            slots.yields = settings.role != Role::Interactive;
            let base = settings.base_dir.as_deref().and_then(Base::new);
            let session = Self {
                settings,
                slots,
                cache: settings.cache(),
                base,
                total: RefCell::default(),
                connection: RefCell::default(),
                scratch: OnceCell::new(),
            };
            let ended = runtime.block_on(signals::interruptible(async {
                let done = work(&session).await;
                if let Some(cache) = &session.cache {
                    cache.evict_now_and_then(settings.max_size).await;
                }
                done
            }));
            // Not worth waiting for: the look-up of a farm's or a collector's name that has not answered.
            runtime.shutdown_background();
            ended
        });
        ended.map_err(|error| report(format!("cannot start: {error}"), None, FAILURE))?.map_err(signals::die_of)
    }

    /// For a command of kfarm's own, which has no stock compiler to fall back on. Returns its exit status.
    pub fn command(settings: &'a Settings, work: impl AsyncFnOnce(&Self) -> Result<u8, CompileError>) -> u8 {
        let ended =
            Self::run(settings, None, async |session| work(session).await.unwrap_or_else(|error| error.report(false)));
        ended.unwrap_or_else(|status| status)
    }

    pub fn scratch(&self) -> Result<&Path, CompileError> {
        if let Some(folder) = self.scratch.get() {
            return Ok(folder.path());
        }
        let folder = scratch_folder().map_err(CompileError::environment("make a temporary folder"))?;
        Ok(self.scratch.get_or_init(|| folder).path())
    }

    /// An empty folder in the scratch folder.
    pub fn folder(&self) -> Result<TempDir, CompileError> {
        TempDir::with_prefix_in("unit-", self.scratch()?).map_err(CompileError::environment("make a temporary folder"))
    }

    pub async fn on_farm<T>(&self, executor: &Executor<'_>, work: impl Future<Output = Result<T, CompileError>>) -> Result<T, CompileError> {
        let done = executor.serving(&self.slots, work).await;
        executor.usage().into_iter().for_each(|usage| self.record(&StatsDelta::of_farm(usage)));
        self.connection.replace(executor.connection());
        done
    }

    /// Runs a tool in a slot and under the limits, and collects what it prints. Its temporary files are removed.
    pub async fn capture(&self, stage: &str, command: &mut Command) -> Result<Finished, CompileError> {
        self.capture_under(self.settings.limits, stage, command).await
    }

    pub async fn capture_under(&self, limits: Limits, stage: &str, command: &mut Command) -> Result<Finished, CompileError> {
        if !command.as_std().get_envs().any(|(name, _)| name == "TMPDIR") {
            command.env("TMPDIR", self.scratch()?);
        }
        let _slot = self.slots.acquire().await;
        let run = kfarm_telemetry::work(span_name(stage), limits.run(command.env(NESTED, "1")));
        Ok(run.await.map_err(|error| run_failure(stage, &error))?)
    }

    /// Runs a command on the user's own streams, but in a slot and under the limits.
    pub async fn run_stock(&self, stage: &str, invocation: &Invocation) -> Result<u8, CompileError> {
        self.run_stock_under(self.settings.limits, stage, invocation).await
    }

    pub async fn run_stock_under(&self, limits: Limits, stage: &str, invocation: &Invocation) -> Result<u8, CompileError> {
        let folder = scratch_folder().ok();
        let mut command = invocation.command();
        command.envs(folder.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let _slot = self.slots.acquire().await;
        let finished = kfarm_telemetry::work(span_name(stage), limits.run_attached(command.env(NESTED, "1"))).await;
        let status = finished.map_err(|error| run_failure(stage, &error))?.status;
        // What a command leaves when it ends by itself is meant for the user, like a crash report.
        let _ = folder.map(|folder| std::fs::remove_dir(folder.keep()));
        Ok(exit_status(status))
    }

    pub fn record(&self, delta: &StatsDelta) {
        self.total.borrow_mut().add(delta);
        if self.settings.verbose {
            show(delta.summary().map(|line| format!("kfarm: {line}\n")).collect::<String>());
        }
        if let Some(dir) = self.settings.writable_dir() {
            // Statistics are not worth a failed build.
            let _ = stats::add(dir, delta);
        }
    }
}

impl CompileError {
    /// Tells the user, and returns the exit status. `is_strict` if only strict mode kept the stock compiler out.
    pub(crate) fn report(self, is_strict: bool) -> u8 {
        match self {
            Self::Rejected(errors) | Self::Unexplained { errors, .. } => {
                show(errors);
                FAILURE
            }
            Self::Refused { cause, hint } => report(cause, Some(&hint), FAILURE),
            Self::Limit { message, variable } => {
                report(message, Some(&format!("raise {variable} to allow more")), FAILURE)
            }
            Self::FarmLost(Fallback { code, message, .. }) => {
                let hint = format!("without {}=1, this machine would take over", STRICT.name);
                report(format!("{message} [{code}]"), Some(&hint), FAILURE)
            }
            Self::Fallback(Fallback { code, message, diagnostics }) => {
                show(diagnostics::without_colour(diagnostics.as_bytes()));
                let hint = format!("without {}=1, the stock compiler would take over", STRICT.name);
                report(format!("{message} [{code}]"), is_strict.then_some(&hint), FAILURE)
            }
        }
    }
}
