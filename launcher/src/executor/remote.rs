//! Calls a coordinator, repeats a call that a passing fault cut short, and gives up on a lost farm.

use super::outage::Outage;
use super::patience::{
    self, Experience, FIRST_ANSWER, NO_AGENT, QUICK_ANSWER, UNREACHABLE, is_impatient,
};
use crate::console::show;
use crate::error::Fallback;
use crate::session::Session;
use crate::spans;
use kfarm_cache::Store;
use kfarm_proto::{
    Check, Digest, ExecuteRequest, Failure, FailureKind, ModuleRequest, ModuleResult, Origin,
    Outcome, Task,
};
use kfarm_settings::Settings;
use kfarm_telemetry::stats::Incident;
use kfarm_telemetry::stats::Stats;
use kfarm_transport::{Connection, FarmStore, Fault};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tracing::debug;

const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A call that lasted this long was being served, so its failure starts a new outage.
const WAS_SERVED: Duration = Duration::from_secs(4);
const MAX_OUTAGES: u32 = 8;
/// Each try finds one damaged blob. A blob that is missing this often is being evicted as fast as
/// it comes.
const MAX_LOSSES: u32 = 3;

pub(super) enum Ending {
    /// The work itself failed, and would fail here too.
    Failed(Failure),
    /// The farm is of no more use to this command.
    Lost(Fallback),
}

pub(super) struct Remote<'a> {
    url: &'a str,
    pub settings: &'a Settings,
    pub store: Store,
    outage: Outage,
    /// Another launcher has just given up on the farm, so this one does not wait for it.
    impatient: bool,
    /// As `ExecuteRequest::file`.
    file: String,
    connection: Mutex<Option<Connection>>,
    /// Its try to connect, if it has made one, counts as the first.
    as_store: Cell<Option<Arc<FarmStore>>>,
    has_connected: Cell<bool>,
    lost: OnceCell<Fallback>,
    pub usage: RefCell<Stats>,
}

impl<'a> Remote<'a> {
    pub fn new(
        url: &'a str,
        session: &Session<'a>,
        store: Store,
        as_store: Option<Arc<FarmStore>>,
    ) -> Self {
        let settings = session.settings;
        let file = session
            .command
            .get()
            .map(spans::subject)
            .unwrap_or_default();
        let outage = Outage::new(settings.writable_dir(), url);
        let impatient = is_impatient(settings, url);
        if impatient {
            debug!(
                "not waiting for the farm, since it failed another compile within the last minute"
            );
        }
        Self {
            url,
            settings,
            store,
            outage,
            impatient,
            file,
            connection: Mutex::default(),
            as_store: as_store.into(),
            has_connected: Cell::default(),
            lost: OnceCell::new(),
            usage: RefCell::default(),
        }
    }

    pub fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Records what the farm did for this command and why it stopped, and hands on any connection that has worked so far.
    pub fn report_to(&self, session: &Session<'_>) {
        session.connection.replace(
            self.connection
                .try_lock()
                .ok()
                .and_then(|connection| connection.clone()),
        );
        let mut usage = self.usage.borrow().clone();
        if let Some(reason) = self.lost.get() {
            let incident = Incident::count(
                &mut usage.takeovers,
                "the farm",
                reason.code,
                &reason.message,
            );
            usage.recent.push(incident);
        }
        session.record(&usage.into());
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let mut shared = self.connection.lock().await;
        if let Some(connection) = &*shared {
            return Ok(connection.clone());
        }
        if let Some(reason) = self.lost.get() {
            return Err(Fault::Denied(reason.message.clone()));
        }
        let timeout = if self.impatient && !self.has_connected.get() {
            QUICK_ANSWER
        } else {
            FIRST_ANSWER
        };
        let connection = match self.as_store.take().and_then(|store| store.first_try()) {
            Some(tried) => tried?,
            None => self.settings.connect(self.url, false, timeout).await?,
        };
        debug!("connected to the farm at {}", connection.address);
        self.has_connected.set(true);
        Ok(shared.insert(connection).clone())
    }

    fn give_up(&self, fault: &Fault) -> Ending {
        if let Some(earlier) = self.lost.get() {
            return Ending::Lost(earlier.clone());
        }
        let reason = Fallback::new(patience::code_of(fault), fault);
        debug!("giving up on the farm: {reason}");
        let is_outage = matches!(reason.code, UNREACHABLE | NO_AGENT);
        if is_outage && !self.impatient {
            self.outage.note();
        }
        let was_told = is_outage && self.impatient;
        if !self.settings.strict && !was_told {
            show(format!(
                "kfarm: warning: compiling on this machine: {reason}\n"
            ));
        }
        Ending::Lost(self.lost.get_or_init(|| reason).clone())
    }

    /// A fault comes with the time for which the call had a connection. A command's calls try to
    /// connect in turn, and that wait must not pass for work on the farm.
    async fn try_call<T>(
        &self,
        inputs: &[Digest],
        call: &impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, (Fault, Duration)> {
        let connection = self.connect().await;
        let connection = connection.map_err(|fault| (fault, Duration::ZERO))?;
        let start = Instant::now();
        let answer = async {
            connection.push(&self.store, inputs.to_vec()).await?;
            call(&connection).await
        };
        answer.await.map_err(|fault| {
            // Whoever holds the lock is connecting anew already.
            if let (Fault::Unreachable(_), Ok(mut shared)) = (&fault, self.connection.try_lock()) {
                *shared = None;
            }
            (fault, start.elapsed())
        })
    }

    async fn has_blobs(&self, digests: &[Digest]) -> bool {
        for digest in digests {
            if !self.store.has_blob(digest).await {
                return false;
            }
        }
        true
    }

    /// Uploads the inputs and makes the call, as often as it takes.
    pub async fn call<T>(
        &self,
        inputs: &[Digest],
        call: impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Ending> {
        let _span = kfarm_telemetry::open(kfarm_telemetry::names::FARM_WAIT);
        let mut outage_began = None;
        let mut outages = 0;
        let mut was_served = false;
        let mut losses: HashMap<String, u32> = HashMap::new();
        loop {
            if let Some(reason) = self.lost.get() {
                return Err(Ending::Lost(reason.clone()));
            }
            let start = Instant::now();
            let (fault, connected_for) = match self.try_call(inputs, &call).await {
                Ok(done) => return Ok(done),
                Err(failed) => failed,
            };
            debug!("a call to the farm failed: {fault}");
            match &fault {
                Fault::Failed(failure) if failure.kind() == FailureKind::Compiler => {
                    return Err(Ending::Failed(failure.clone()));
                }
                Fault::Failed(failure) if failure.kind() == FailureKind::MissingBlob => {
                    // An agent's frontends made an input that is not here, and only they can make
                    // it again.
                    if !self.has_blobs(inputs).await {
                        return Err(Ending::Failed(failure.clone()));
                    }
                    let count = losses.entry(failure.message.clone()).or_default();
                    *count += 1;
                    if *count < MAX_LOSSES {
                        continue;
                    }
                }
                _ => {}
            }

            let has_connected = self.has_connected.get();
            was_served |= self.usage.borrow().farm_requests > 0;
            was_served |= connected_for > FIRST_ANSWER;
            if connected_for > WAS_SERVED && outages < MAX_OUTAGES {
                outage_began = None;
                outages += 1;
            }
            let began =
                *outage_began.get_or_insert(if has_connected { Instant::now() } else { start });
            let seen = Experience {
                follows_outage: self.impatient,
                has_connected,
                was_served,
            };
            if began.elapsed() >= patience::for_fault(&fault, self.settings, seen) {
                return Err(self.give_up(&fault));
            }
            tokio::time::sleep((began.elapsed() / 10).clamp(RETRY_AFTER, 10 * RETRY_AFTER)).await;
        }
    }

    /// Makes a call whose failure is no fault of the farm's, unless waiting may mend it.
    pub async fn ask<T>(
        &self,
        call: impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<Result<T, Failure>, Ending> {
        let is_worth_a_wait = |failure: &Failure| {
            // Agents that are yet to come may fit.
            let expects_agents =
                *failure == Failure::empty_farm() && !self.settings.patience.is_zero();
            expects_agents || failure.kind() == FailureKind::QueueDown
        };
        self.call(&[], async |connection| match call(connection).await {
            Err(Fault::Failed(failure)) if !is_worth_a_wait(&failure) => Ok(Err(failure)),
            other => other.map(Ok),
        })
        .await
    }

    /// Downloads the outputs of a call's outcomes, and counts the call.
    async fn receive(&self, connection: &Connection, outcomes: &[&Outcome]) -> Result<(), Fault> {
        let results: Vec<_> = outcomes
            .iter()
            .filter_map(|outcome| outcome.result.as_ref())
            .collect();
        let outputs = results
            .iter()
            .filter_map(|result| result.output.clone())
            .collect();
        connection.pull(&self.store, outputs).await?;
        let mut usage = self.usage.borrow_mut();
        usage.farm_requests += 1;
        for outcome in outcomes {
            usage.farm_jobs += u64::from(outcome.origin() == Origin::Executed);
        }
        for result in results {
            usage.pieces_checked_on_gpu +=
                u64::from(result.checks().any(|check| check == Check::GpuLoad));
        }
        Ok(())
    }

    /// One try at an action. Its output is in the store afterwards.
    pub async fn try_execute(
        &self,
        connection: &Connection,
        task: &Task,
    ) -> Result<Outcome, Fault> {
        let request = ExecuteRequest {
            tasks: vec![task.clone()],
            impatient: self.impatient,
            file: self.file.clone(),
        };
        let response = connection.farm().execute(request).await?.into_inner();
        kfarm_telemetry::adopt(response.spans);
        let Some(outcome) = response.outcomes.into_iter().next() else {
            return Err(response.failure.unwrap_or_default().into());
        };
        self.receive(connection, &[&outcome]).await?;
        let memory = outcome.result.as_ref().map_or(0, |result| result.memory);
        kfarm_telemetry::meter::spend(kfarm_proto::Cost { millis: 0, memory });
        Ok(outcome)
    }

    pub async fn execute(&self, task: &Task) -> Result<Outcome, Ending> {
        let action = task.action.clone().unwrap_or_default();
        debug!("sending the farm an action of the kind {}", action.stage());
        self.call(&action.inputs(), async |connection| {
            self.try_execute(connection, task).await
        })
        .await
    }

    async fn try_compile_module(
        &self,
        connection: &Connection,
        request: &ModuleRequest,
    ) -> Result<ModuleResult, Fault> {
        let request = ModuleRequest {
            impatient: self.impatient,
            file: self.file.clone(),
            ..request.clone()
        };
        let response = connection
            .farm()
            .compile_module(request)
            .await?
            .into_inner();
        kfarm_telemetry::adopt(response.spans);
        let Some(module) = response.result else {
            return Err(response.failure.unwrap_or_default().into());
        };
        let outcomes: Vec<&Outcome> = module
            .pieces
            .iter()
            .filter_map(|piece| piece.outcome.as_ref())
            .collect();
        self.receive(connection, &outcomes).await?;
        Ok(module)
    }

    pub async fn compile_module(&self, request: &ModuleRequest) -> Result<ModuleResult, Ending> {
        debug!("sending the farm a device module");
        let mut inputs = Vec::from_iter(request.module.clone());
        if let Some(options) = &request.options {
            inputs.extend(options.libraries.values().cloned());
        }
        self.call(&inputs, async |connection| {
            self.try_compile_module(connection, request).await
        })
        .await
    }
}
