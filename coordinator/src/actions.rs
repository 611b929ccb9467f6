//! An action's way through the coordinator: from the cache, or through the queue.

use crate::Coordinator;
use crate::job_spans::JobSpan;
use crate::matching::Need;
use crate::queue::{Class, Key, Pool, Standing, Ticket, User, Verdict};
use crate::warnings;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use kfarm_proto::{Action, ActionResult, Queued};
use kfarm_proto::{Failure, FailureKind, Offer, Origin, Outcome, Task};
use kfarm_telemetry::metrics::COORDINATOR;
use prost::Message;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior};
use tracing::debug;

/// How often a request renews its interest, and looks for what it was not told.
const WATCH_EVERY: Duration = Duration::from_millis(400);

/// How long a request waits for a fitting agent. An agent that lost its coordinator is back within
/// this.
const AGENT_GRACE: Duration = Duration::from_millis(1200);
const AGENT_POLL: Duration = Duration::from_millis(5);

const MAX_TASKS: usize = 10_000;
const MAX_ACTION_BYTES: usize = 1 << 20;
const LOOKUPS_AT_ONCE: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// Callers with different names take turns.
    pub name: String,
    /// Fail at once if no agent fits.
    pub impatient: bool,
    /// Let all other callers' jobs go first.
    pub is_batch: bool,
    /// As `ExecuteRequest::file`.
    pub file: String,
}

/// A task, and one of its inputs that is stored only if the task has to run.
#[derive(Clone)]
pub(crate) struct Work {
    pub task: Task,
    pub input: Option<Bytes>,
    /// The names of the kernels in the task, for the trace.
    pub kernels: Vec<String>,
}

pub(crate) type Ending = Result<Outcome, Failure>;

/// A job that the request waits for.
struct Awaited {
    ticket: Ticket,
    need: Need,
    origin: Origin,
    /// The positions of the request's tasks that are this job. All but the first count as joined.
    places: Vec<usize>,
    span: JobSpan,
}

impl Awaited {
    fn new(action: &Action, work: &Work, need: Need, pool: Pool, caller: &Caller) -> Self {
        let key = Key::from(&action.digest());
        let span = JobSpan::open(&action.title(), &work.kernels);
        let mut action = action.encode_to_vec();
        action.extend(
            Queued {
                memory: work.task.memory,
                file: caller.file.clone(),
                ..span.queued()
            }
            .encode_to_vec(),
        );
        let mut user = User::of(&caller.name);
        if caller.is_batch {
            user = user.in_batch();
        }
        Self {
            ticket: Ticket {
                key,
                pool,
                user,
                class: Class::of(work.task.weight),
                action: action.into(),
            },
            need,
            origin: Origin::Joined,
            places: Vec::new(),
            span,
        }
    }
}

fn check_size(work: &[Work]) -> Result<(), Failure> {
    let has_large_action = work
        .iter()
        .any(|work| work.task.encoded_len() > MAX_ACTION_BYTES);
    if work.len() > MAX_TASKS || has_large_action {
        let message =
            format!("a request may have {MAX_TASKS} actions of {MAX_ACTION_BYTES} bytes each");
        return Err(Failure::new(FailureKind::OverLimit, message));
    }
    Ok(())
}

impl Coordinator {
    /// The tasks' outcomes, or the first failure. Dropping the call withdraws its interest in the
    /// jobs.
    pub async fn execute(
        &self,
        tasks: Vec<Task>,
        caller: &Caller,
    ) -> Result<Vec<Outcome>, Failure> {
        let work = tasks
            .into_iter()
            .map(|task| Work {
                task,
                input: None,
                kernels: Vec::new(),
            })
            .collect();
        self.execute_work(work, caller).await?.into_iter().collect()
    }

    /// A task that fails by its own fault does not stop the others, so that they are cached for the
    /// next try.
    pub(crate) async fn execute_work(
        &self,
        work: Vec<Work>,
        caller: &Caller,
    ) -> Result<Vec<Ending>, Failure> {
        let mut first = work.clone();
        let mut changed = Vec::new();
        for (place, Work { task, .. }) in first.iter_mut().enumerate() {
            if let Some(action) = task.action.as_ref().and_then(warnings::with_every_warning) {
                task.action = Some(action);
                changed.push(place);
            }
        }
        let mut endings = self.execute_as_it_is(first, caller).await?;
        changed.retain(|&place| warnings::may_differ(&endings[place]));
        let again = changed.iter().map(|&place| work[place].clone()).collect();
        for (place, ending) in changed
            .into_iter()
            .zip(self.execute_as_it_is(again, caller).await?)
        {
            endings[place] = ending;
        }
        Ok(endings)
    }

    async fn execute_as_it_is(
        &self,
        work: Vec<Work>,
        caller: &Caller,
    ) -> Result<Vec<Ending>, Failure> {
        if work.is_empty() {
            return Ok(Vec::new());
        }
        check_size(&work)?;
        let found = self.look_up_all(&work).await?;
        let mut outcomes = vec![Ok(Outcome::default()); found.len()];
        let mut awaited: HashMap<Key, Awaited> = HashMap::new();
        let mut pools: HashMap<Need, Pool> = HashMap::new();
        for (place, (work, result)) in work.iter().zip(found).enumerate() {
            if result.is_some() {
                let origin = Origin::Cache.into();
                outcomes[place] = Ok(Outcome { result, origin });
                continue;
            }
            let action = work.task.action.clone().unwrap_or_default();
            let need = Need::of(&action)?;
            if !pools.contains_key(&need) {
                let pool = self.wait_for_agent(&need, caller.impatient).await?;
                pools.insert(need.clone(), pool);
            }
            let pool = pools[&need].clone();
            let job = awaited
                .entry(Key::from(&action.digest()))
                .or_insert_with(|| Awaited::new(&action, work, need, pool, caller));
            job.places.push(place);
        }
        self.await_jobs(awaited, &mut outcomes).await?;
        Ok(outcomes)
    }

    async fn look_up_all(&self, work: &[Work]) -> Result<Vec<Option<ActionResult>>, Failure> {
        let span = kfarm_telemetry::open("cache look-up");
        let each = Vec::from_iter(work.iter().map(|work| self.look_up(work)));
        let found: Vec<_> = futures::stream::iter(each)
            .buffered(LOOKUPS_AT_ONCE)
            .try_collect()
            .await?;
        if let Some(span) = span {
            let hits = found.iter().flatten().count() as u32;
            span.annotate(|span| {
                span.count("hits", hits)
                    .count("misses", found.len() as u32 - hits);
            });
        }
        Ok(found)
    }

    /// Asks the cache for a task's result. On a miss, the task's input is stored for the agent.
    async fn look_up(&self, work: &Work) -> Result<Option<ActionResult>, Failure> {
        let Work { task, kernels, .. } = work;
        let action = task.action.clone().unwrap_or_default();
        let digest = action.digest();
        if task.afresh {
            self.store.forget(&digest).await;
        } else if action.is_cacheable() {
            let found = self.store.result(&digest).await;
            let outcome = if found.is_some() { "hit" } else { "miss" };
            debug!(
                ?kernels,
                "cache {outcome} for the {} {}",
                action.stage(),
                digest.short()
            );
            COORDINATOR
                .cache_lookups
                .add(&[("stage", action.stage()), ("outcome", outcome)], 1);
            if found.is_some() {
                return Ok(found);
            }
        }
        if let Some(input) = &work.input {
            self.store.put_blob(input.clone()).await?;
        }
        Ok(None)
    }

    /// Queues all the jobs at once, so that no agent starts a short one for want of seeing a longer
    /// one.
    async fn submit(&self, mut jobs: Vec<&mut Awaited>) -> Result<(), Failure> {
        if jobs.is_empty() {
            return Ok(());
        }
        jobs.sort_by_key(|job| job.places[0]);
        let tickets: Vec<Ticket> = jobs.iter().map(|job| job.ticket.clone()).collect();
        let submitted = self.queue.submit(&tickets, self.policy.max_jobs).await;
        let origins = self.health.note(submitted)?;
        for (job, origin) in jobs.into_iter().zip(origins) {
            job.origin = origin;
        }
        Ok(())
    }

    async fn await_jobs(
        &self,
        mut awaited: HashMap<Key, Awaited>,
        outcomes: &mut [Ending],
    ) -> Result<(), Failure> {
        let mut subscription = self.listener.subscribe(awaited.keys().cloned().collect());
        self.submit(awaited.values_mut().collect()).await?;
        let mut watches = tokio::time::interval_at(Instant::now() + WATCH_EVERY, WATCH_EVERY);
        watches.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_served = Instant::now();
        while !awaited.is_empty() {
            let ended = tokio::select! {
                biased;
                _ = watches.tick() => self.watch(&mut awaited, &mut last_served).await?,
                Some(ended) = subscription.verdicts.recv() => vec![ended],
            };
            for (key, mut verdict) in ended {
                let Some(job) = awaited.remove(&key) else {
                    continue;
                };
                job.span.close(&mut verdict);
                if let Err(failure) = &verdict
                    && !failure.is_own_fault()
                {
                    return Err(failure.clone());
                }
                let mut origin = job.origin;
                for place in job.places {
                    outcomes[place] = verdict.clone().map(|result| Outcome {
                        result: Some(result),
                        origin: origin.into(),
                    });
                    origin = Origin::Joined;
                }
            }
        }
        Ok(())
    }

    /// Returns the verdicts that have come, and submits again what the queue has lost.
    async fn watch(
        &self,
        awaited: &mut HashMap<Key, Awaited>,
        last_served: &mut Instant,
    ) -> Result<Vec<(Key, Verdict)>, Failure> {
        let keys: Vec<Key> = awaited.keys().cloned().collect();
        let standings = self.watches.ask(keys).await?;
        self.health.check_queue()?;
        let mut ended = Vec::new();
        let mut lost = Vec::new();
        let mut pending = HashMap::new();
        for ((key, job), standing) in awaited.iter_mut().zip(standings) {
            match standing {
                Standing::Ended(verdict) => ended.push((key.clone(), verdict)),
                Standing::Unknown => lost.push(job),
                Standing::Pending => {
                    pending.insert(&job.ticket.pool, &job.need);
                }
            }
        }
        let unserved = pending
            .into_iter()
            .find(|(pool, need)| !self.is_served(pool, need));
        match unserved {
            None => *last_served = Instant::now(),
            Some((_, need)) if last_served.elapsed() >= AGENT_GRACE => {
                return Err(self.mismatch(need));
            }
            Some(_) => {}
        }
        self.submit(lost).await?;
        Ok(ended)
    }

    /// Whether any agent takes jobs with this need from this pool. A draining agent counts, since
    /// it may be running the job.
    fn is_served(&self, pool: &Pool, need: &Need) -> bool {
        self.find_agent(true, |offer| need.pool_at(offer).filter(|at| at == pool))
            .is_some()
    }

    /// Whether an agent would run these frontends on files that the client sends.
    pub(crate) fn takes_files_for(&self, frontends: &Action) -> bool {
        Need::of(frontends).is_ok_and(|need| {
            let need = need.with_sent_files();
            self.find_agent(false, |offer| need.pool_at(offer))
                .is_some()
        })
    }

    /// Why no agent can run the action just now.
    pub(crate) fn mismatch_for(&self, action: &Action) -> Option<Failure> {
        let need = Need::of(action).ok()?;
        self.find_agent(false, |offer| need.pool_at(offer))
            .is_none()
            .then(|| self.mismatch(&need))
    }

    pub(crate) fn has_no_agent(&self) -> bool {
        self.sessions().all().next().is_none() && self.elsewhere.borrow().is_empty()
    }

    /// The pool that `fit` gives for the first agent that fits, at this coordinator or another.
    fn find_agent(&self, or_draining: bool, fit: impl Fn(&Offer) -> Option<Pool>) -> Option<Pool> {
        for session in self.sessions().all() {
            if (or_draining || !session.draining)
                && let Some(pool) = fit(&session.offer)
            {
                return Some(pool);
            }
        }
        for agent in self.elsewhere.borrow().iter() {
            if (or_draining || !agent.draining)
                && let Some(offer) = &agent.offer
                && let Some(pool) = fit(offer)
            {
                return Some(pool);
            }
        }
        None
    }

    fn mismatch(&self, need: &Need) -> Failure {
        let mut offers = Vec::from_iter(
            self.sessions()
                .all()
                .filter(|own| !own.draining)
                .map(|own| own.offer.clone()),
        );
        let others = self.elsewhere.borrow().clone();
        offers.extend(
            others
                .into_iter()
                .filter(|agent| !agent.draining)
                .filter_map(|agent| agent.offer),
        );
        if offers.is_empty() || !need.reads_files() {
            COORDINATOR.refusals.add(&[], 1);
            self.last_refusal.send_replace(Some(Instant::now()));
        }
        need.mismatch(&offers)
    }

    async fn wait_for_agent(&self, need: &Need, impatient: bool) -> Result<Pool, Failure> {
        let start = Instant::now();
        loop {
            if let Some(pool) = self.find_agent(false, |offer| need.pool_at(offer)) {
                return Ok(pool);
            }
            if impatient || need.reads_files() || start.elapsed() >= AGENT_GRACE {
                // Without the queue, the other coordinators' agents are unknown.
                self.queue.watch(&[]).await?;
                return Err(self.mismatch(need));
            }
            tokio::time::sleep(AGENT_POLL).await;
        }
    }
}
