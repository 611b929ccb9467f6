//! Calls a coordinator, repeats a call that a passing fault cut short, and decides when the farm is lost.

use super::outage::Outage;
use crate::outputs::show;
use crate::settings::Settings;
use crate::stats::Stats;
use crate::error::Fallback;
use kfarm_cache::Store;
use kfarm_proto::{
    Action, Check, Digest, ExecuteRequest, Failure, FailureKind, ModuleRequest, ModuleResult, Origin, Outcome, Task,
};
use kfarm_transport::{Connection, Fault};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// How long a coordinator has to answer. With the rest of a launcher's start, the takeover comes within 2 s.
const FIRST_ANSWER: Duration = Duration::from_millis(1500);
/// The same just after an outage.
const QUICK_ANSWER: Duration = Duration::from_millis(100);
/// How long a restart may take, where waiting is better than giving up.
const RESTART: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A call that lasted this long was being served, so its failure starts a new outage.
const WAS_SERVED: Duration = Duration::from_secs(4);
const MAX_OUTAGES: u32 = 8;
/// Each try finds one damaged blob. One that is missing this often is being evicted as fast as it comes.
const MAX_LOSSES: u32 = 3;

pub(super) enum Ending {
    /// The work itself failed, and would here too.
    Failed(Failure),
    /// The farm is of no more use to this command.
    Lost(Fallback),
}

pub(super) struct Remote<'a> {
    url: &'a str,
    pub settings: &'a Settings,
    pub store: Store,
    outage: Outage,
    impatient: bool,
    connection: Mutex<Option<Connection>>,
    has_connected: Cell<bool>,
    lost: OnceCell<Fallback>,
    pub usage: RefCell<Stats>,
}

fn outputs<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Vec<Digest> {
    outcomes.into_iter().filter_map(|outcome| outcome.result.as_ref()?.output.clone()).collect()
}

impl<'a> Remote<'a> {
    pub fn new(url: &'a str, settings: &'a Settings, store: Store) -> Self {
        let outage = Outage::new(settings.writable_dir(), url);
        let impatient = !settings.strict && settings.patience.is_zero() && outage.is_recent();
        let (connection, has_connected, lost, usage) = Default::default();
        Self { url, settings, store, outage, impatient, connection, has_connected, lost, usage }
    }

    pub fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// The connection, if it has served so far.
    pub fn served(&self) -> Option<Connection> {
        self.connection.try_lock().ok()?.clone()
    }

    pub fn usage(&self) -> Stats {
        let mut usage = self.usage.borrow().clone();
        self.lost.get().into_iter().for_each(|reason| usage.add_takeover(reason));
        usage
    }

    async fn connection(&self) -> Result<Connection, Fault> {
        let mut shared = self.connection.lock().await;
        if let Some(connection) = &*shared {
            return Ok(connection.clone());
        }
        if let Some(reason) = self.lost.get() {
            return Err(Fault::Denied(reason.message.clone()));
        }
        let timeout = if self.impatient && !self.has_connected.get() { QUICK_ANSWER } else { FIRST_ANSWER };
        let connection = self.settings.connect(self.url, false, timeout).await?;
        self.has_connected.set(true);
        Ok(shared.insert(connection).clone())
    }

    /// The reason to record if the fault lasts, and how long it may last. In strict mode the alternative is an error,
    /// so more is worth waiting for.
    fn judge(&self, fault: &Fault, was_served: bool) -> (&'static str, Duration) {
        let strict = self.settings.strict;
        let (code, patience) = match fault {
            Fault::Denied(_) => ("farm-denied", Duration::ZERO),
            Fault::Unreachable(_) => match (strict, self.has_connected.get()) {
                (true, true) => ("farm-unreachable", RESTART),
                (false, false) => ("farm-unreachable", Duration::ZERO),
                _ => ("farm-unreachable", FIRST_ANSWER),
            },
            Fault::Failed(failure) => match failure.kind() {
                FailureKind::QueueDown => {
                    ("farm-unreachable", if strict || was_served { RESTART } else { FIRST_ANSWER })
                }
                FailureKind::NoAgent => ("no-agent", if strict && was_served { RESTART } else { Duration::ZERO }),
                FailureKind::Invalid | FailureKind::OverLimit => ("farm-refused", Duration::ZERO),
                _ => ("farm-failed", Duration::ZERO),
            },
        };
        let may_pass = code == "farm-unreachable"
            || code == "no-agent"
                && (was_served || matches!(fault, Fault::Failed(why) if *why == Failure::empty_farm()));
        let patience = if self.impatient && !was_served { Duration::ZERO } else { patience };
        (code, if may_pass { patience.max(self.settings.patience) } else { patience })
    }

    fn lose(&self, code: &'static str, fault: &Fault) -> Ending {
        let reason = self.lost.get_or_init(|| {
            let is_outage = matches!(code, "farm-unreachable" | "no-agent");
            if is_outage && !self.impatient {
                self.outage.note();
            }
            if !(self.settings.strict || is_outage && self.impatient) {
                show(format!("kfarm: warning: compiling on this machine: {fault} [{code}]\n"));
            }
            Fallback { code, message: fault.to_string(), diagnostics: String::new() }
        });
        Ending::Lost(reason.clone())
    }

    /// Uploads the inputs and makes the call, as often as it takes.
    pub async fn call<T>(
        &self,
        inputs: &[Digest],
        call: impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Ending> {
        let (mut outage_began, mut outages, mut was_served) = (None, 0, false);
        let mut losses: HashMap<String, u32> = HashMap::new();
        loop {
            if let Some(reason) = self.lost.get() {
                return Err(Ending::Lost(reason.clone()));
            }
            let start = Instant::now();
            let attempt = async {
                let connection = self.connection().await?;
                connection.push(&self.store, inputs.to_vec()).await?;
                call(&connection).await
            };
            let fault = match attempt.await {
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            };
            match &fault {
                Fault::Failed(failure) if failure.kind() == FailureKind::Compiler => {
                    return Err(Ending::Failed(failure.clone()));
                }
                Fault::Failed(failure) if failure.kind() == FailureKind::MissingBlob => {
                    // An agent's frontends made this input, and only they can make it again.
                    if futures::future::join_all(inputs.iter().map(|input| self.store.has_blob(input)))
                        .await
                        .contains(&false)
                    {
                        return Err(Ending::Failed(failure.clone()));
                    }
                    if *losses.entry(failure.message.clone()).and_modify(|count| *count += 1).or_insert(1) < MAX_LOSSES
                    {
                        continue;
                    }
                }
                Fault::Unreachable(_) => *self.connection.lock().await = None,
                _ => {}
            }
            was_served |=
                self.usage.borrow().farm_requests > 0 || self.has_connected.get() && start.elapsed() > FIRST_ANSWER;
            if start.elapsed() > WAS_SERVED && outages < MAX_OUTAGES {
                (outage_began, outages) = (None, outages + 1);
            }
            let began = *outage_began.get_or_insert(if self.has_connected.get() { Instant::now() } else { start });
            let (code, patience) = self.judge(&fault, was_served);
            if began.elapsed() >= patience {
                return Err(self.lose(code, &fault));
            }
            tokio::time::sleep((began.elapsed() / 10).clamp(RETRY_AFTER, 10 * RETRY_AFTER)).await;
        }
    }

    fn count<'o>(&self, outcomes: impl IntoIterator<Item = &'o Outcome>) {
        let mut usage = self.usage.borrow_mut();
        usage.farm_requests += 1;
        for outcome in outcomes {
            usage.farm_jobs += u64::from(outcome.origin() == Origin::Executed);
            let on_gpu =
                outcome.result.as_ref().is_some_and(|result| result.checks().any(|check| check == Check::GpuLoad));
            usage.pieces_checked_on_gpu += u64::from(on_gpu);
        }
    }

    /// One try at an action. Its output is in the store afterwards.
    pub async fn try_execute(&self, connection: &Connection, action: &Action, weight: u64) -> Result<Outcome, Fault> {
        let request =
            ExecuteRequest { tasks: vec![Task { action: Some(action.clone()), weight }], impatient: self.impatient };
        let response = connection.farm().execute(request).await?.into_inner();
        kfarm_telemetry::adopt(response.spans);
        let outcome = response.outcomes.into_iter().next().ok_or(response.failure.unwrap_or_default())?;
        connection.pull(&self.store, outputs([&outcome])).await?;
        self.count([&outcome]);
        Ok(outcome)
    }

    pub async fn execute(&self, action: &Action, weight: u64) -> Result<Outcome, Ending> {
        self.call(&action.inputs(), async |connection| self.try_execute(connection, action, weight).await).await
    }

    pub async fn compile_module(&self, request: &ModuleRequest) -> Result<ModuleResult, Ending> {
        let libraries = request.options.iter().flat_map(|options| options.libraries());
        let inputs: Vec<Digest> = request.module.iter().cloned().chain(libraries).collect();
        let request = ModuleRequest { impatient: self.impatient, ..request.clone() };
        self.call(&inputs, async |connection| {
            let response = connection.farm().compile_module(request.clone()).await?.into_inner();
            kfarm_telemetry::adopt(response.spans);
            let result = response.result.ok_or(response.failure.unwrap_or_default())?;
            let outcomes = || result.pieces.iter().filter_map(|piece| piece.outcome.as_ref());
            connection.pull(&self.store, outputs(outcomes())).await?;
            self.count(outcomes());
            Ok(result)
        })
        .await
    }
}
