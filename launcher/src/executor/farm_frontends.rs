//! A unit's frontends as a step whose store is a farm's manifest, and which runs on an agent that shares this
//! machine's files, or is sent them. The result counts only if the agent saw the files that this machine sees.

use super::remote::{Ending, Remote};
use super::sent_files::{SentFiles, upload};
use crate::session::Session;
use crate::step::{self, Key, Made, ResultStore, Step, StoreKind};
use kfarm_compiler::Unit;
use kfarm_frontend::{Source, check_flags};
use kfarm_inputs::InputSnapshot;
use kfarm_process::Spool;
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, Digest, Failure, FailureKind, Frontends, FrontendsResult, StepOutput, StepResult, Task,
    Toolchain,
};
use kfarm_telemetry::{OrLog, meter};
use kfarm_transport::{Connection, Fault};
use prost::Message;
use std::cell::{Cell, RefCell};
use std::time::Duration;
use tracing::debug;

/// Frontends go first in the queue, since all of a unit's other work waits for them.
const WEIGHT: u64 = u64::MAX;
const RUNS_HERE: &str = "running the frontends here";

/// The step's one part: the passes, without what differs from run to run. Their modules stay on the farm.
const PASSES: &str = "passes";

enum NoResult {
    RunHere,
    /// No agent shares the files.
    NotShared,
    Ended(Ending),
}

struct OnFarm<'a> {
    session: &'a Session<'a>,
    remote: &'a Remote<'a>,
    key: Key,
    action: Action,
    files: Option<SentFiles>,
    /// An agent with this clang would take the files.
    takes_files: Cell<bool>,
    /// The farm can only tell what it made of the same files earlier.
    has_no_agent: Cell<bool>,
    /// The latest result that the farm gave, which is that of a hit too.
    latest: RefCell<FrontendsResult>,
}

/// Returns `None` if the frontends must run here. That includes a source with an error, whose
/// messages then come from this machine.
pub(super) async fn frontends(
    session: &Session<'_>,
    remote: &Remote<'_>,
    toolchain: Toolchain,
    unit: &Unit,
    to_object: bool,
) -> Result<Option<(FrontendsResult, Option<Duration>)>, Ending> {
    // The header's text would give the same program, but not the same bytes.
    if unit.precompiled.is_some() {
        debug!("{RUNS_HERE}, since the precompiled header is here");
        return Ok(None);
    }
    if !unit.in_place_flags.is_empty() {
        debug!("{RUNS_HERE}, since the backend's files must be watched with theirs");
        return Ok(None);
    }
    let Some(job) = Source::of_unit(unit).to_job() else {
        debug!("{RUNS_HERE}, since a path or a flag is not UTF-8");
        return Ok(None);
    };
    if check_flags(&job).or_log(RUNS_HERE).is_none() {
        return Ok(None);
    }
    let job = Frontends {
        to_object,
        nonce: fastrand::u64(..),
        contents: kfarm_inputs::digest_of(&unit.source),
        ..job
    };
    let mut step = OnFarm {
        session,
        remote,
        key: Key::new("frontends", Vec::new()),
        action: Action::new(toolchain, Kind::Frontends(job.clone())),
        files: None,
        takes_files: Cell::default(),
        has_no_agent: Cell::default(),
        latest: RefCell::default(),
    };
    let mut ended = step::obtain_from(session, Some(&step), &step).await;
    if matches!(ended, Err(NoResult::NotShared))
        && (step.takes_files.get() || step.has_no_agent.get())
        && remote.settings.sends_files
        && let Some(files) = SentFiles::of(session, unit, job.clone()).await
    {
        debug!("sending the files");
        step.action.kind = Some(Kind::Frontends(files.job.clone()));
        step.files = Some(files);
        ended = step::obtain_from(session, Some(&step), &step).await;
    }
    let made = match ended {
        Ok(made) => made,
        Err(NoResult::Ended(ending)) => return Err(ending),
        Err(NoResult::RunHere | NoResult::NotShared) => return Ok(None),
    };
    remote.usage.borrow_mut().farm_source_hits += u64::from(made.saved.is_some());
    let result = step.latest.take();
    if result.passes.len() != job.passes.len() {
        return Ok(None);
    }
    let object = Vec::from_iter(result.passes[0].output.clone().filter(|_| to_object));
    let pulled = remote.call(&[], async |connection| {
        Ok(connection
            .pull(&remote.store, object.clone())
            .await
            .or_log(RUNS_HERE))
    });
    Ok(pulled.await?.map(|()| (result, made.saved)))
}

impl OnFarm<'_> {
    async fn download(
        &self,
        connection: &Connection,
        name: Option<&Digest>,
    ) -> Result<StepResult, Fault> {
        connection
            .pull(&self.remote.store, Vec::from_iter(name.cloned()))
            .await?;
        let mut result = FrontendsResult::decode(self.remote.store.blob(name).await?)
            .map_err(Failure::invalid)?;
        self.latest.replace(result.clone());
        Ok(StepResult {
            facts: result.facts.take(),
            millis: std::mem::take(&mut result.millis),
            parts: vec![StepOutput {
                name: PASSES.into(),
                contents: result.encode_to_vec().into(),
                ..StepOutput::default()
            }],
            ..StepResult::default()
        })
    }

    async fn execute(&self, connection: &Connection) -> Result<StepResult, Fault> {
        if let Some(files) = &self.files {
            let count = upload(&files.listing, connection).await?;
            self.remote.usage.borrow_mut().farm_files_sent += count;
        }
        let task = Task {
            memory: meter::expected().memory,
            action: Some(self.action.clone()),
            weight: WEIGHT,
            afresh: false,
        };
        let outcome = self.remote.try_execute(connection, &task).await?;
        self.download(
            connection,
            outcome.result.unwrap_or_default().output.as_ref(),
        )
        .await
    }

    async fn ask<T>(
        &self,
        call: impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, NoResult> {
        let answer = self.remote.ask(call);
        answer.await.map_err(NoResult::Ended)?.map_err(|failure| {
            debug!("the farm has no frontends: {failure}");
            match failure.kind() {
                // A header that the agent lacks looks like an error in the source. The preprocessor, which lists
                // the files to send, tells most true errors apart.
                FailureKind::NoAgent | FailureKind::Invalid | FailureKind::Compiler => {
                    NoResult::NotShared
                }
                _ => NoResult::RunHere,
            }
        })
    }
}

impl ResultStore for OnFarm<'_> {
    const KIND: StoreKind = StoreKind::OfAgents;

    /// The coordinator makes the key of the action.
    async fn list(&self, _: &Digest) -> Vec<Digest> {
        let known = self.ask(async |connection| {
            Ok(connection
                .farm()
                .find_frontends(self.action.clone())
                .await?
                .into_inner())
        });
        let known = known.await.unwrap_or_default();
        self.takes_files.set(known.takes_files);
        self.has_no_agent.set(known.has_no_agent);
        if self.remote.settings.manifest {
            known.results
        } else {
            Vec::new()
        }
    }

    async fn result(&self, name: &Digest) -> Option<StepResult> {
        self.ask(async |connection| self.download(connection, Some(name)).await)
            .await
            .ok()
    }
}

impl Step for OnFarm<'_> {
    type Error = NoResult;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, NoResult> {
        if self.files.is_some() && !self.takes_files.get() {
            return Err(NoResult::RunHere);
        }
        let result = self
            .ask(async |connection| self.execute(connection).await)
            .await?;
        let snapshot = InputSnapshot::from(result.facts.ok_or(NoResult::RunHere)?);
        if !snapshot.holds(self.session.cache.as_ref()).await {
            debug!("the agent saw other files");
            self.remote.usage.borrow_mut().farm_frontends_rejected += 1;
            return Err(NoResult::NotShared);
        }
        debug!("an agent ran the frontends");
        self.remote.usage.borrow_mut().farm_frontends += 1;
        meter::add(Duration::from_millis(result.millis));
        Ok(Made {
            snapshot,
            ..Made::default()
        }
        .with(PASSES, Spool::of(result.parts[0].contents.clone())))
    }
}
