//! What every command that runs tools needs: the settings, a share of the cores, a temporary
//! folder, and a clean end.

use crate::console::{FAILURE, report, report_error, show};
use crate::error::CompileError;
use crate::self_check::SelfCheck;
use crate::shared_stores::SharedStores;
use crate::spans;
use crate::stats_delta::StatsDelta;
use kfarm_cache::DiskCache;
use kfarm_compiler::{Base, CommandLine};
use kfarm_inputs::{Observation, Observed, Scope, Subject, Uncached};
use kfarm_process::{
    Finished, Invocation, Jobserver, Limits, Runner, ScratchFolder, Slots, Streams, exit_status,
    signals,
};
use kfarm_proto::Digest;
use kfarm_settings::{Purpose, Settings};
use kfarm_telemetry::{OrLog, stats};
use kfarm_transport::Connection;
use kfarm_watch::{Method, Stops, Watch};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tokio::process::Command;

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub(crate) slots: Slots,
    pub(crate) cache: Option<DiskCache>,
    pub(crate) base: Option<Base>,
    /// The sum of all statistics that the command has recorded.
    pub(crate) total: RefCell<StatsDelta>,
    /// The connection to the farm, if one served the command.
    pub(crate) connection: RefCell<Option<Connection>>,
    pub(crate) check: SelfCheck,
    /// The command is a wrapper, and other launchers have done and recorded its work.
    pub(crate) has_handed_over: Cell<bool>,
    /// The command whose outputs a result from a shared store may write.
    pub(crate) command: OnceCell<CommandLine>,
    /// The keys under which no shared store had a hit.
    pub(crate) missed_remotely: RefCell<HashSet<Digest>>,
    shared: OnceCell<SharedStores>,
    scratch: OnceCell<ScratchFolder>,
    watch_method: OnceCell<Option<Method>>,
}

impl<'a> Session<'a> {
    fn new(settings: &'a Settings, jobserver: Option<Jobserver>) -> Self {
        let mut slots = Slots::new(
            settings.slots,
            Slots::default_folder().as_deref(),
            jobserver,
        );
        slots.memory = settings.memory;
        slots.yields = settings.purpose != Purpose::Interactive;
        Self {
            settings,
            slots,
            cache: settings.cache(),
            base: settings.base_dir.as_deref().and_then(Base::new),
            total: RefCell::default(),
            connection: RefCell::default(),
            check: SelfCheck::new(settings),
            has_handed_over: Cell::default(),
            command: OnceCell::new(),
            missed_remotely: RefCell::default(),
            shared: OnceCell::new(),
            scratch: OnceCell::new(),
            watch_method: OnceCell::new(),
        }
    }

    /// Runs `work` in a new session. The error is the status to exit with if `work` could not
    /// finish.
    pub(crate) fn run<T>(
        settings: &'a Settings,
        jobserver: Option<Jobserver>,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> Result<T, u8> {
        // The one thread also does every write to the cache, so none is left half done.
        let runtime = signals::runtime()
            .map_err(|error| report(format!("cannot start: {error}"), None, FAILURE))?;
        let session = Self::new(settings, jobserver);
        let ended = runtime.block_on(signals::interruptible(async {
            let done = work(&session).await;
            if let Some(cache) = &session.cache {
                cache
                    .evict_now_and_then(settings.capacity(settings.max_size))
                    .await;
            }
            done
        }));
        let mut counts = session.total.take().stats;
        if let Some(shared) = session.shared.get() {
            counts.add(&shared.report(settings));
        }
        if let Some(dir) = settings
            .writable_dir()
            .filter(|_| counts != Default::default())
        {
            stats::add(dir, &counts).or_log("cannot write the statistics");
        }
        // The look-up of a farm's or a collector's name may still be running, and is not worth a
        // wait.
        runtime.shutdown_background();
        // The temporary folder must be gone before a signal ends the process.
        drop(session);
        ended.map_err(signals::die_of)
    }

    /// Runs a command of kfarm's own, which has no stock compiler to fall back on. Returns its exit
    /// status.
    pub fn command(
        settings: &'a Settings,
        work: impl AsyncFnOnce(&Self) -> Result<u8, CompileError>,
    ) -> u8 {
        match Self::run(settings, None, work) {
            Ok(Ok(status)) | Err(status) => status,
            Ok(Err(error)) => report_error(error, false),
        }
    }

    /// The session's temporary folder. It is made on first use, since a hit needs none.
    pub fn scratch(&self) -> Result<&Path, CompileError> {
        if let Some(folder) = self.scratch.get() {
            return Ok(folder.path());
        }
        let folder =
            ScratchFolder::new().map_err(CompileError::environment("make a temporary folder"))?;
        Ok(self.scratch.get_or_init(|| folder).path())
    }

    /// A new, empty folder inside the session's temporary folder.
    pub fn folder(&self) -> Result<TempDir, CompileError> {
        TempDir::with_prefix_in("unit-", self.scratch()?)
            .map_err(CompileError::environment("make a temporary folder"))
    }

    /// A temporary file, which lasts as long as the session.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, CompileError> {
        let path = self.folder()?.keep().join(name);
        fs_err::write(&path, contents)?;
        Ok(path)
    }

    /// The cache, if the source manifest is to be used.
    pub(crate) fn manifest_cache(&self) -> Option<&DiskCache> {
        self.cache.as_ref().filter(|_| self.settings.manifest)
    }

    pub(crate) fn may_write(&self, path: &Path) -> bool {
        self.command
            .get()
            .is_some_and(|command| command.may_write(path))
    }

    /// They are opened on first use, since a local hit needs none.
    pub(crate) fn shared(&self) -> &SharedStores {
        self.shared.get_or_init(|| SharedStores::new(self.settings))
    }

    /// How tools can be watched on this machine, if at all. It is found on first use, since a hit
    /// needs none.
    pub(crate) fn watch_method(&self) -> Option<Method> {
        *self
            .watch_method
            .get_or_init(|| Watch::first_working(self.settings.watch_methods))
    }

    pub(crate) fn scope(&self, subject: Subject, scratch: Option<&Path>) -> Scope {
        Scope {
            base: self.base.clone(),
            ..Scope::new(subject, scratch)
        }
    }

    /// Starts to observe tools that use the session's temporary folder, if they can be watched.
    pub(crate) fn observe(
        &self,
        subject: Subject,
        opens_as_source: u32,
    ) -> Result<Option<Observation>, CompileError> {
        let scope = Scope {
            opens_as_source,
            ..self.scope(subject, Some(self.scratch()?))
        };
        Ok(self
            .watch_method()
            .map(|method| Observation::new(Stops::Filtered(method), scope)))
    }

    /// Starts to observe tools that have `folder` as a temporary folder of their own.
    pub(crate) fn observe_in(&self, folder: &Path, scope: &Scope) -> Result<Observation, Uncached> {
        let method = self.watch_method().ok_or_else(Uncached::cannot_watch)?;
        let scope = Scope {
            scratch: Some(folder.into()),
            ..scope.clone()
        };
        Ok(Observation::new(Stops::Filtered(method), scope))
    }

    /// What the tools read and wrote, once they have ended.
    pub(crate) async fn observed(&self, observation: Option<&Observation>) -> Observed {
        match observation {
            Some(observation) => observation.finish(self.cache.as_ref()).await,
            None => Observed::unknown(),
        }
    }

    /// Runs tools in a slot, under the user's limits, and with the session's temporary folder.
    pub(crate) fn runner(&self) -> Result<Runner<'_>, CompileError> {
        Ok(Runner::new(self.settings.limits)
            .in_slot(&self.slots)
            .with_temporary_folder(self.scratch()?))
    }

    /// Runs a tool with the session's runner, and collects what it prints.
    pub async fn capture(
        &self,
        stage: &str,
        command: &mut Command,
    ) -> Result<Finished, CompileError> {
        Ok(self.runner()?.capture(stage, command).await?)
    }

    /// Runs the user's own command, but in a slot. Returns its exit status.
    pub(crate) async fn run_stock(
        &self,
        stage: &str,
        command: &Invocation,
        limits: Limits,
    ) -> Result<u8, CompileError> {
        let folder =
            ScratchFolder::new().or_log("the stock command gets no temporary folder of its own");
        let mut runner = Runner::new(limits)
            .in_slot(&self.slots)
            .with_standard_input();
        if let Some(folder) = &folder {
            runner = runner.with_temporary_folder(folder.path());
        }
        let finished = runner
            .run(stage, &mut command.command(), Streams::Relayed)
            .await?;
        spans::note_relayed(&finished.stderr);
        if let Some(folder) = folder {
            folder.keep_unless_empty();
        }
        Ok(exit_status(finished.status))
    }

    /// Adds to the statistics, which are written when the session ends.
    pub fn record(&self, delta: &StatsDelta) {
        self.total.borrow_mut().add(delta);
        for line in delta.summary() {
            tracing::debug!("{line}");
            if self.settings.verbose {
                show(format!("kfarm: {line}\n"));
            }
        }
    }
}
