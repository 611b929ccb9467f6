//! Where a command's actions run: on the farm that `KFARM_URL` names, and else, or after that fails, in this process.

mod embedded;
mod outage;
mod remote;
mod shared_files;

use crate::settings::Settings;
use crate::stats::Stats;
use crate::stop::Stop;
use embedded::Embedded;
use kfarm_cache::{Shelf, Store};
use kfarm_coordinator::Caller;
use kfarm_proto::{Action, Failure, FrontendsResult, ModuleRequest, ModuleResult, Outcome, Task, Toolchain};
use kfarm_toolchain::{Slots, Unit};
use remote::{Ending, Remote};
use std::path::Path;

pub(crate) struct Farm<'a> {
    embedded: Embedded<'a>,
    remote: Option<Remote<'a>>,
    strict: bool,
}

impl<'a> Farm<'a> {
    pub fn new(units: &'a [Unit], settings: &'a Settings, scratch: &'a Path) -> Self {
        let embedded = Embedded::new(units, settings.dir.as_deref().map(Shelf::in_folder), settings.limits, scratch);
        let remote = settings.url.as_deref().map(|url| Remote::new(url, settings, embedded.store.clone()));
        Self { embedded, remote, strict: settings.strict }
    }

    /// Holds every input before it is needed, and every output once its action has returned.
    pub fn store(&self) -> &Store {
        &self.embedded.store
    }

    pub async fn toolchain(&self, clang: &Path, ptxas: Option<&Path>) -> Result<Toolchain, Failure> {
        self.embedded.toolchain(clang, ptxas).await
    }

    /// Runs the embedded coordinator and agent for as long as `work` takes.
    pub async fn serving<T>(&self, slots: &Slots, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        tokio::select! {
            done = work => done,
            failure = self.embedded.serve(slots) => Err(failure.into()),
        }
    }

    /// What the farm did for this command, and why it stopped.
    pub fn usage(&self) -> Option<Stats> {
        self.remote.as_ref().map(Remote::usage)
    }

    /// `None` when the work is this process's to do.
    fn settle<T>(&self, answer: Result<T, Ending>) -> Result<Option<T>, Stop> {
        match answer {
            Ok(done) => Ok(Some(done)),
            Err(Ending::Failed(failure)) => Err(failure.into()),
            Err(Ending::Lost(reason)) if self.strict => Err(Stop::FarmLost(reason)),
            Err(Ending::Lost(_)) => Ok(None),
        }
    }

    /// The unit's frontends, if an agent could run them on the same files that this machine sees.
    pub async fn frontends(&self, unit: &Unit, to_object: bool) -> Result<Option<FrontendsResult>, Stop> {
        let Some(remote) = &self.remote else { return Ok(None) };
        let toolchain = self.toolchain(&unit.clang, None).await?;
        Ok(self.settle(shared_files::frontends(remote, toolchain, unit, to_object).await)?.flatten())
    }

    pub async fn execute_on_farm(&self, action: &Action, weight: u64) -> Result<Option<Outcome>, Stop> {
        let Some(remote) = &self.remote else { return Ok(None) };
        self.settle(remote.execute(action, weight).await)
    }

    pub fn is_lost(&self) -> bool {
        self.remote.as_ref().is_none_or(Remote::is_lost)
    }

    fn caller() -> Caller {
        Caller { name: String::new(), impatient: false }
    }

    pub async fn execute(&self, action: Action, weight: u64) -> Result<Outcome, Stop> {
        if let Some(outcome) = self.execute_on_farm(&action, weight).await? {
            return Ok(outcome);
        }
        let task = Task { action: Some(action), weight };
        Ok(self.embedded.coordinator.execute(vec![task], &Self::caller()).await?.remove(0))
    }

    pub async fn compile_module(&self, request: &ModuleRequest) -> Result<ModuleResult, Stop> {
        if let Some(remote) = &self.remote
            && let Some(result) = self.settle(remote.compile_module(request).await)?
        {
            return Ok(result);
        }
        Ok(self.embedded.coordinator.compile_module(request, &Self::caller()).await?)
    }
}
