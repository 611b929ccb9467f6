//! An action's way through the coordinator: from the cache, or through the queue.

use crate::Coordinator;
use crate::job_spans::JobSpan;
use crate::matching::Need;
use crate::queue::{Class, Key, Pool, Standing, Ticket, User, Verdict};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use kfarm_proto::{Action, ActionResult};
use kfarm_proto::{AgentStatus, Failure, FailureKind, Offer, Origin, Outcome, Task};
use kfarm_telemetry::metrics::COORDINATOR;
use prost::Message;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior};
use tracing::debug;

/// How often a request renews its interest, and looks for what it was not told.
const WATCH_EVERY: Duration = Duration::from_millis(400);

/// How long a request waits for a fitting agent. An agent that lost its coordinator is back within this.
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
}

/// A task, and one of its inputs that is stored only if the task has to run.
pub(crate) struct Work {
    pub task: Task,
    pub input: Option<Bytes>,
    /// For the trace.
    pub kernels: Vec<String>,
}

pub(crate) type Ending = Result<Outcome, Failure>;

#[allow(
    clippy::large_enum_variant,
    reason = "a list of them lasts for one call"
)]
enum Lookup {
    Hit(ActionResult),
    Miss {
        key: Key,
        need: Need,
        class: Class,
        action: Action,
        kernels: Vec<String>,
    },
}

/// A job that the request waits for.
struct Awaited {
    ticket: Ticket,
    need: Need,
    origin: Origin,
    /// Which of the request's tasks it is. All but the first are joined to it.
    places: Vec<usize>,
    span: JobSpan,
}

impl Coordinator {
    /// The tasks' outcomes, or the first failure. Dropping the call withdraws its interest in the jobs.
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

    /// A task that fails by its own fault does not stop the others, so that they are cached for the next try.
    pub(crate) async fn execute_work(
        &self,
        work: Vec<Work>,
        caller: &Caller,
    ) -> Result<Vec<Ending>, Failure> {
        if work.is_empty() {
            return Ok(Vec::new());
        }
        if work.len() > MAX_TASKS
            || work
                .iter()
                .any(|work| work.task.encoded_len() > MAX_ACTION_BYTES)
        {
            let message =
                format!("a request may have {MAX_TASKS} actions of {MAX_ACTION_BYTES} bytes each");
            return Err(Failure::new(FailureKind::OverLimit, message));
        }

        let looking = kfarm_telemetry::open("cache look-up");
        let found: Vec<_> = futures::stream::iter(work)
            .map(|work| self.look_up(work))
            .buffered(LOOKUPS_AT_ONCE)
            .try_collect()
            .await?;
        let hits = found
            .iter()
            .filter(|found| matches!(found, Lookup::Hit(_)))
            .count() as u32;
        if let Some(open) = looking {
            open.annotate(|span| {
                _ = span
                    .count("hits", hits)
                    .count("misses", found.len() as u32 - hits)
            });
        }

        let mut outcomes = vec![Ok(Outcome::default()); found.len()];
        let mut awaited: HashMap<Key, Awaited> = HashMap::new();
        let mut pools: HashMap<Need, Pool> = HashMap::new();
        let user = User::of(&caller.name);
        let user = if caller.is_batch {
            user.in_batch()
        } else {
            user
        };
        for (place, found) in found.into_iter().enumerate() {
            match found {
                Lookup::Hit(hit) => {
                    outcomes[place] = Ok(Outcome {
                        result: Some(hit),
                        origin: Origin::Cache.into(),
                    })
                }
                Lookup::Miss {
                    key,
                    need,
                    class,
                    action,
                    kernels,
                } => {
                    if !pools.contains_key(&need) {
                        pools.insert(
                            need.clone(),
                            self.wait_for_agent(&need, caller.impatient).await?,
                        );
                    }
                    let job = awaited.entry(key.clone()).or_insert_with(|| {
                        let span = JobSpan::open(&kernels);
                        let action = [action.encode_to_vec(), span.queued().encode_to_vec()]
                            .concat()
                            .into();
                        let ticket = Ticket {
                            key,
                            pool: pools[&need].clone(),
                            user: user.clone(),
                            class,
                            action,
                        };
                        Awaited {
                            ticket,
                            need,
                            origin: Origin::Joined,
                            places: Vec::new(),
                            span,
                        }
                    });
                    job.places.push(place);
                }
            }
        }
        self.await_jobs(awaited, &mut outcomes).await?;
        Ok(outcomes)
    }

    /// Asks the cache for a task's result. On a miss, the task's input is stored for the agent.
    async fn look_up(
        &self,
        Work {
            task,
            input,
            kernels,
        }: Work,
    ) -> Result<Lookup, Failure> {
        let action = task.action.unwrap_or_default();
        let need = Need::of(&action)?;
        let digest = action.digest();
        if action.is_cacheable() {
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
            if let Some(result) = found {
                return Ok(Lookup::Hit(result));
            }
        }
        if let Some(input) = input {
            self.store.put_blob(input).await?;
        }
        Ok(Lookup::Miss {
            key: Key::from(&digest),
            need,
            class: Class::of(task.weight),
            action,
            kernels,
        })
    }

    /// Queues all the jobs at once, so that no agent starts a short one for want of seeing a longer one.
    async fn submit(&self, mut jobs: Vec<&mut Awaited>) -> Result<(), Failure> {
        if jobs.is_empty() {
            return Ok(());
        }
        jobs.sort_by_key(|job| job.places[0]);
        let tickets: Vec<Ticket> = jobs.iter().map(|job| job.ticket.clone()).collect();
        let origins = self.queue.submit(&tickets, self.policy.max_jobs).await?;
        jobs.into_iter()
            .zip(origins)
            .for_each(|(job, origin)| job.origin = origin);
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
                if let Some(failure) = verdict
                    .as_ref()
                    .err()
                    .filter(|failure| !failure.is_own_fault())
                {
                    return Err(failure.clone());
                }
                for (place, origin) in job.places.into_iter().zip(
                    [job.origin]
                        .into_iter()
                        .chain([Origin::Joined].into_iter().cycle()),
                ) {
                    outcomes[place] = verdict.clone().map(|result| Outcome {
                        result: Some(result),
                        origin: origin.into(),
                    });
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
        let standings = self.queue.watch(&keys).await?;
        let (mut ended, mut lost, mut pending) = (Vec::new(), Vec::new(), HashMap::new());
        for ((key, job), standing) in awaited.iter_mut().zip(standings) {
            match standing {
                Standing::Ended(verdict) => ended.push((key.clone(), verdict)),
                Standing::Unknown => lost.push(job),
                Standing::Pending => _ = pending.insert(&job.ticket.pool, &job.need),
            }
        }
        // A draining agent still counts here, since it may be running the job.
        let is_served = |pool: &Pool, need: &Need| {
            self.find_agent(true, |offer| need.pool_at(offer).filter(|at| at == pool))
                .is_some()
        };
        match pending
            .into_iter()
            .find(|(pool, need)| !is_served(pool, need))
        {
            None => *last_served = Instant::now(),
            Some((_, need)) if last_served.elapsed() >= AGENT_GRACE => {
                return Err(self.mismatch(need));
            }
            Some(_) => {}
        }
        self.submit(lost).await?;
        Ok(ended)
    }

    fn find_agent<T>(
        &self,
        or_draining: bool,
        mut fit: impl FnMut(&Offer) -> Option<T>,
    ) -> Option<T> {
        let here = self
            .sessions()
            .all()
            .filter(|session| or_draining || !session.draining)
            .find_map(|session| fit(&session.offer));
        let counts = |agent: &&AgentStatus| or_draining || !agent.draining;
        here.or_else(|| {
            self.elsewhere
                .borrow()
                .iter()
                .filter(counts)
                .find_map(|agent| fit(agent.offer.as_ref()?))
        })
    }

    fn mismatch(&self, need: &Need) -> Failure {
        let agents = self
            .own_agents()
            .into_iter()
            .chain(self.elsewhere.borrow().clone());
        let offers: Vec<Offer> = agents
            .filter(|agent| !agent.draining)
            .filter_map(|agent| agent.offer)
            .collect();
        if offers.is_empty() || !need.is_for_frontends() {
            COORDINATOR.refusals.add(&[], 1);
            self.last_refusal.send_replace(Some(Instant::now()));
        }
        need.mismatch(&offers)
    }

    /// Frontends never wait: many farms share no files, and the launcher can run them itself.
    async fn wait_for_agent(&self, need: &Need, impatient: bool) -> Result<Pool, Failure> {
        let start = Instant::now();
        loop {
            if let Some(pool) = self.find_agent(false, |offer| need.pool_at(offer)) {
                return Ok(pool);
            }
            if impatient || need.is_for_frontends() || start.elapsed() >= AGENT_GRACE {
                // Without the queue, the other coordinators' agents are unknown.
                self.queue.watch(&[]).await?;
                return Err(self.mismatch(need));
            }
            tokio::time::sleep(AGENT_POLL).await;
        }
    }
}
