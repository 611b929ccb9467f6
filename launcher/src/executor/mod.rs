//! Where a command's actions run: on the farm that `KFARM_URL` names, or in this process if there
//! is no farm or it fails.

mod checks;
mod embedded;
mod farm_frontends;
mod outage;
mod parts;
mod patience;
mod remote;
mod sent_files;

use crate::error::{CompileError, WorkError};
use crate::session::Session;
use crate::stats_delta::less_price;
use checks::checked;
use embedded::Embedded;
use kfarm_cache::Store;
use kfarm_compiler::Unit;
use kfarm_coordinator::Caller;
use kfarm_proto::{
    Action, ActionResult, Digest, Failure, FrontendsResult, ModuleRequest, ModuleResult, Origin,
    Outcome, Task, Toolchain,
};
use kfarm_target::Role;
use kfarm_telemetry::{OrLog, meter};
use kfarm_transport::Connection;
pub(crate) use parts::{Farm, Work, printed_by};
pub(crate) use patience::first_answer;
use prost::bytes::Bytes;
use remote::{Ending, Remote};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Executor<'a> {
    pub session: &'a Session<'a>,
    embedded: Embedded<'a>,
    remote: Option<Remote<'a>>,
}

/// An action's result, and where it came from. An agent's work on it goes onto the meter, less its `price`.
pub(crate) fn result_of(
    outcome: Outcome,
    price: u64,
) -> Result<(Origin, ActionResult), CompileError> {
    let origin = outcome.origin();
    let result = outcome
        .result
        .ok_or_else(|| CompileError::unreadable("an outcome has no result"))?;
    if origin == Origin::Executed {
        meter::add(Duration::from_millis(less_price(result.millis, price)));
    }
    Ok((origin, result))
}

impl<'a> Executor<'a> {
    /// `tools` are the programs that the command's actions may need.
    pub fn new(
        session: &'a Session<'a>,
        tools: Vec<(Role, PathBuf)>,
    ) -> Result<Self, CompileError> {
        let settings = session.settings;
        let embedded = Embedded::new(
            tools,
            session.cache.clone(),
            session.shared().all.clone(),
            settings.limits,
            session.scratch()?,
        );
        let remote = settings.url.as_deref().map(|url| {
            Remote::new(
                url,
                session,
                embedded.store.clone(),
                session.shared().farm.clone(),
            )
        });
        Ok(Self {
            session,
            embedded,
            remote,
        })
    }

    pub fn for_units(session: &'a Session<'a>, units: &[Unit]) -> Result<Self, CompileError> {
        Self::new(session, units.iter().flat_map(Unit::tools).collect())
    }

    /// Runs `work`, which may then execute actions, and records what the farm did for it.
    pub async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, CompileError>>,
    ) -> Result<T, CompileError> {
        let done = tokio::select! {
            done = work => done,
            failure = self.embedded.serve(&self.session.slots) => Err(failure.into()),
        };
        if let Some(remote) = &self.remote {
            remote.report_to(self.session);
        }
        done
    }

    /// The store that holds every input before it is needed, and every output once its action has
    /// returned.
    pub fn store(&self) -> &Store {
        &self.embedded.store
    }

    /// Reads a blob that may be on the farm alone.
    pub(crate) async fn blob(&self, digest: Option<&Digest>) -> Result<Bytes, CompileError> {
        if let (Some(remote), Some(digest)) = (&self.remote, digest)
            && !self.store().has_blob(digest).await
        {
            let pulled = remote.call(&[], async |connection: &Connection| {
                let pulled = connection.pull(self.store(), vec![digest.clone()]).await;
                Ok(pulled.or_log("cannot download a module"))
            });
            self.settle(pulled.await)?;
        }
        Ok(self.store().blob(digest).await?)
    }

    /// The digest of one of the executor's tools.
    pub(crate) async fn tool_digest(&self, program: &Path) -> Result<Digest, Failure> {
        self.embedded.tool_digest(program).await
    }

    pub(crate) async fn toolchain(&self, tools: &[(Role, PathBuf)]) -> Result<Toolchain, Failure> {
        let mut toolchain = Toolchain::default();
        for (role, program) in tools {
            toolchain = toolchain.with(role, self.tool_digest(program).await?);
        }
        Ok(toolchain)
    }

    /// The files that decide what the tools do, if those can be known.
    pub(crate) fn tool_files(&self) -> Option<Vec<PathBuf>> {
        self.embedded.tools()?.files()
    }

    /// Whether no tool was replaced since it was identified.
    pub(crate) fn has_same_tools(&self) -> bool {
        self.embedded
            .tools()
            .is_some_and(|tools| tools.changed().is_none())
    }

    /// Whether there is a farm that has not failed this command.
    pub(crate) fn has_farm(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| !remote.is_lost())
    }

    /// The unit's frontends, if an agent could run them on the same files that this machine sees. If it had
    /// done so earlier, also the time that this spares.
    pub(crate) async fn frontends(
        &self,
        unit: &Unit,
        to_object: bool,
    ) -> Result<Option<(FrontendsResult, Option<Duration>)>, CompileError> {
        let Some(remote) = &self.remote else {
            return Ok(None);
        };
        let toolchain = self.toolchain(&unit.host_tools()).await?;
        let answer = farm_frontends::frontends(self.session, remote, toolchain, unit, to_object);
        Ok(self.settle(answer.await)?.flatten())
    }

    pub(crate) async fn execute(&self, action: Action, weight: u64) -> Result<Outcome, WorkError> {
        let run = async |afresh| {
            let task = Task {
                memory: 0,
                action: Some(action.clone()),
                weight,
                afresh,
            };
            if let Some(remote) = &self.remote
                && let Some(outcome) = self.settle(remote.execute(&task).await)?
            {
                return Ok(outcome);
            }
            let outcomes = self
                .embedded
                .coordinator
                .execute(vec![task], &Caller::default())
                .await;
            Ok(outcomes.map_err(of_work)?.remove(0))
        };
        checked(&self.session.check, self.store(), run).await
    }

    pub(crate) async fn compile_module(
        &self,
        request: &ModuleRequest,
    ) -> Result<ModuleResult, WorkError> {
        let run = async |afresh| {
            let request = ModuleRequest {
                afresh,
                ..request.clone()
            };
            if let Some(remote) = &self.remote
                && let Some(module) = self.settle(remote.compile_module(&request).await)?
            {
                return Ok(module);
            }
            self.embedded
                .coordinator
                .compile_module(&request, &Caller::default())
                .await
                .map_err(of_work)
        };
        checked(&self.session.check, self.store(), run).await
    }

    /// Reads the farm's answer. Returns `None` if the farm is lost, and the work is this process's
    /// to do.
    fn settle<T>(&self, answer: Result<T, Ending>) -> Result<Option<T>, WorkError> {
        match answer {
            Ok(done) => Ok(Some(done)),
            Err(Ending::Failed(failure)) => Err(of_work(failure)),
            Err(Ending::Lost(reason)) if self.session.settings.strict => {
                Err(CompileError::FarmLost(reason).into())
            }
            Err(Ending::Lost(_)) => Ok(None),
        }
    }
}

fn of_work(failure: Failure) -> WorkError {
    if failure.is_own_fault() {
        WorkError::Own(failure)
    } else {
        failure.into()
    }
}
