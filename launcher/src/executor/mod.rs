//! Where a command's actions run: on the farm that `KFARM_URL` names, and else, or after that fails, in this process.

mod embedded;
mod outage;
mod remote;
mod shared_files;

use crate::session::Session;
use crate::stats::Stats;
use crate::error::CompileError;
use embedded::Embedded;
use kfarm_agent::ToolKind;
use kfarm_cache::Store;
use kfarm_coordinator::Caller;
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, Codegen, DeviceOptions, Digest, Failure, FrontendsResult, ModuleRequest, ModuleResult, Outcome, Output,
    Task, Toolchain,
};
use kfarm_toolchain::{Slots, Unit};
use kfarm_transport::Connection;
use prost::bytes::Bytes;
use remote::{Ending, Remote};
use std::path::{Path, PathBuf};

pub(crate) struct Executor<'a> {
    embedded: Embedded<'a>,
    remote: Option<Remote<'a>>,
    strict: bool,
}

impl<'a> Executor<'a> {
    /// `programs` are the tools that its actions may need.
    pub fn new(session: &'a Session<'a>, programs: Vec<(ToolKind, PathBuf)>) -> Result<Self, CompileError> {
        let settings = session.settings;
        let embedded = Embedded::new(programs, session.cache.clone(), settings.limits, session.scratch()?);
        let remote = settings.url.as_deref().map(|url| Remote::new(url, settings, embedded.store.clone()));
        Ok(Self { embedded, remote, strict: settings.strict })
    }

    pub fn programs(units: &[Unit]) -> impl Iterator<Item = (ToolKind, PathBuf)> {
        let assemblers = units.iter().flat_map(|unit| &unit.devices).filter_map(|device| device.ptxas.as_ref());
        let compilers = units.iter().map(|unit| (ToolKind::Clang, unit.clang.clone()));
        assemblers.map(|ptxas| (ToolKind::Ptxas, ptxas.program.clone())).chain(compilers)
    }

    pub fn for_units(session: &'a Session<'a>, units: &[Unit]) -> Result<Self, CompileError> {
        Self::new(session, Self::programs(units).collect())
    }

    /// The files that decide what its tools do, if those can be known.
    pub fn tool_files(&self) -> Option<Vec<PathBuf>> {
        self.embedded.tools()?.files()
    }

    /// Whether no tool was replaced since it was identified.
    pub fn has_same_tools(&self) -> bool {
        self.embedded.tools().is_some_and(|tools| tools.changed().is_none())
    }

    /// A blob that may be on the farm alone.
    pub async fn blob(&self, digest: Option<&Digest>) -> Result<Bytes, CompileError> {
        if let Some((remote, digest)) = self.remote.as_ref().zip(digest)
            && !self.store().has_blob(digest).await
        {
            let pull =
                async |connection: &Connection| Ok(connection.pull(self.store(), vec![digest.clone()]).await.is_ok());
            self.settle(remote.call(&[], pull).await)?;
        }
        Ok(self.store().blob(digest).await?)
    }

    /// Puts a bitcode library into the store.
    pub async fn library(&self, path: Option<&Path>) -> Result<Option<Digest>, CompileError> {
        let Some(path) = path else { return Ok(None) };
        let contents = std::fs::read(path).map_err(CompileError::environment(format!("read {}", path.display())))?;
        Ok(Some(self.store().put_blob(contents.into()).await?))
    }

    /// Holds every input before it is needed, and every output once its action has returned.
    pub fn store(&self) -> &Store {
        &self.embedded.store
    }

    pub async fn toolchain(&self, clang: &Path, ptxas: Option<&Path>) -> Result<Toolchain, Failure> {
        self.embedded.toolchain(clang, ptxas).await
    }

    /// Runs the embedded coordinator and agent for as long as `work` takes.
    pub async fn serving<T>(&self, slots: &Slots, work: impl Future<Output = Result<T, CompileError>>) -> Result<T, CompileError> {
        tokio::select! {
            done = work => done,
            failure = self.embedded.serve(slots) => Err(failure.into()),
        }
    }

    pub fn connection(&self) -> Option<Connection> {
        self.remote.as_ref()?.served()
    }

    /// What the farm did for this command, and why it stopped.
    pub fn usage(&self) -> Option<Stats> {
        self.remote.as_ref().map(Remote::usage)
    }

    /// `None` when the work is this process's to do.
    fn settle<T>(&self, answer: Result<T, Ending>) -> Result<Option<T>, CompileError> {
        match answer {
            Ok(done) => Ok(Some(done)),
            Err(Ending::Failed(failure)) => Err(failure.into()),
            Err(Ending::Lost(reason)) if self.strict => Err(CompileError::FarmLost(reason)),
            Err(Ending::Lost(_)) => Ok(None),
        }
    }

    /// The unit's frontends, if an agent could run them on the same files that this machine sees.
    pub async fn frontends(&self, unit: &Unit, to_object: bool) -> Result<Option<FrontendsResult>, CompileError> {
        let Some(remote) = &self.remote else { return Ok(None) };
        let toolchain = self.toolchain(&unit.clang, None).await?;
        Ok(self.settle(shared_files::frontends(remote, toolchain, unit, to_object).await)?.flatten())
    }

    pub async fn execute_on_farm(&self, action: &Action, weight: u64) -> Result<Option<Outcome>, CompileError> {
        let Some(remote) = &self.remote else { return Ok(None) };
        self.settle(remote.execute(action, weight).await)
    }

    pub fn is_lost(&self) -> bool {
        self.remote.as_ref().is_none_or(Remote::is_lost)
    }

    /// `None` when the work is this process's to do. The inner error is the work's own fault.
    fn settle_work<T>(&self, answer: Result<T, Ending>) -> Result<Option<Result<T, Failure>>, CompileError> {
        match answer {
            Err(Ending::Failed(failure)) if failure.is_own_fault() => Ok(Some(Err(failure))),
            other => Ok(self.settle(other)?.map(Ok)),
        }
    }

    /// The inner error is the action's own fault.
    pub async fn execute(&self, action: Action, weight: u64) -> Result<Result<Outcome, Failure>, CompileError> {
        if let Some(remote) = &self.remote
            && let Some(ended) = self.settle_work(remote.execute(&action, weight).await)?
        {
            return Ok(ended);
        }
        let task = Task { action: Some(action), weight };
        own_fault(self.embedded.coordinator.execute(vec![task], &Caller::default()).await.map(|mut all| all.remove(0)))
    }

    /// Compiles IR that is not to be split.
    pub async fn compile_piece(
        &self,
        toolchain: &Toolchain,
        options: &DeviceOptions,
        text: &str,
        output: Output,
    ) -> Result<Result<Outcome, Failure>, CompileError> {
        let piece = Some(self.store().put_blob(text.to_owned().into()).await?);
        let codegen = Codegen { piece, options: Some(options.clone()), output: output.into() };
        self.execute(Action::new(toolchain.clone(), Kind::Codegen(codegen)), 0).await
    }

    /// The inner error is the fault of one or more pieces.
    pub async fn compile_module(&self, request: &ModuleRequest) -> Result<Result<ModuleResult, Failure>, CompileError> {
        if let Some(remote) = &self.remote
            && let Some(ended) = self.settle_work(remote.compile_module(request).await)?
        {
            return Ok(ended);
        }
        own_fault(self.embedded.coordinator.compile_module(request, &Caller::default()).await)
    }
}

fn own_fault<T>(ended: Result<T, Failure>) -> Result<Result<T, Failure>, CompileError> {
    match ended {
        Err(failure) if !failure.is_own_fault() => Err(failure.into()),
        other => Ok(other),
    }
}
