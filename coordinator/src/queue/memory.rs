//! The queue of a single coordinator.

use super::*;
use crate::Listener;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::time::Instant;

type Place = (Reverse<Class>, u64);

struct Job {
    ticket: Ticket,
    wanted_until: Instant,
    tries: u32,
    /// Its number in order of arrival.
    arrival: u64,
    lease: Option<(u64, Instant)>,
}

#[derive(Default)]
struct State {
    jobs: HashMap<Key, Job>,
    lanes: HashMap<Pool, BTreeMap<User, BTreeMap<Place, Key>>>,
    /// When each user was last served, on the counter's clock.
    turns: HashMap<User, u64>,
    ended: HashMap<Key, (Verdict, Instant)>,
    counter: u64,
}

pub struct MemoryQueue {
    state: Mutex<State>,
    listener: Listener,
}

impl State {
    fn enqueue(&mut self, mut job: Job) {
        self.counter += 1;
        (job.arrival, job.lease) = (self.counter, None);
        let Ticket {
            key,
            pool,
            user,
            class,
            ..
        } = job.ticket.clone();
        self.lanes
            .entry(pool)
            .or_default()
            .entry(user)
            .or_default()
            .insert((Reverse(class), job.arrival), key.clone());
        self.jobs.insert(key, job);
    }

    /// Takes the job out of its lane, if it is in it, and out of the table.
    fn remove(&mut self, key: &Key) -> Option<Job> {
        let job = self.jobs.remove(key)?;
        let Ticket {
            pool, user, class, ..
        } = &job.ticket;
        if let Some(users) = self.lanes.get_mut(pool)
            && let Some(lane) = users.get_mut(user)
        {
            lane.remove(&(Reverse(*class), job.arrival));
            if lane.is_empty() {
                users.remove(user);
            }
        }
        Some(job)
    }

    fn held(&mut self, lease: &Lease) -> Option<&mut Job> {
        self.jobs
            .get_mut(&lease.key)
            .filter(|job| job.lease.is_some_and(|(id, _)| id == lease.id))
    }

    fn next(&self, pools: &[Pool]) -> Option<(Class, Key)> {
        let lanes = pools
            .iter()
            .filter_map(|pool| self.lanes.get(pool))
            .flatten();
        let heads = lanes.filter_map(|(user, lane)| {
            Some((
                user.is_batch(),
                self.turns.get(user),
                lane.first_key_value()?,
            ))
        });
        heads
            .min()
            .map(|(_, _, ((Reverse(class), _), key))| (*class, key.clone()))
    }
}

impl MemoryQueue {
    pub fn new(listener: Listener) -> Self {
        Self {
            state: Mutex::default(),
            listener,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, state: &mut State, key: &Key, verdict: Verdict) {
        state.remove(key);
        self.listener.ended(key, &verdict);
        state
            .ended
            .insert(key.clone(), (verdict, Instant::now() + ECHO));
    }

    fn requeue(&self, state: &mut State, key: &Key, blame: Option<Failure>) {
        let Some(mut job) = state.remove(key) else {
            return;
        };
        job.tries += u32::from(blame.is_some());
        match blame {
            Some(failure) if job.tries >= MAX_TRIES => self.end(state, key, Err(failure)),
            _ => state.enqueue(job),
        }
        self.listener.wake();
    }
}

#[async_trait::async_trait]
impl Queue for MemoryQueue {
    async fn submit(&self, tickets: &[Ticket], limit: usize) -> Result<Vec<Origin>, QueueError> {
        let mut state = self.state();
        let new = tickets
            .iter()
            .filter(|ticket| !state.jobs.contains_key(&ticket.key))
            .count();
        if new > 0 && state.jobs.len() + new > limit {
            return Err(QueueError::Full(limit));
        }
        let wanted_until = Instant::now() + INTEREST;
        let add = |ticket: &Ticket| {
            if let Some(job) = state.jobs.get_mut(&ticket.key) {
                job.wanted_until = wanted_until;
                let is_promoted =
                    job.lease.is_none() && job.ticket.user.is_batch() && !ticket.user.is_batch();
                if let Some(mut job) = is_promoted.then(|| state.remove(&ticket.key)).flatten() {
                    job.ticket.user = ticket.user.clone();
                    state.enqueue(job);
                }
                return Origin::Joined;
            }
            state.ended.remove(&ticket.key);
            state.enqueue(Job {
                ticket: ticket.clone(),
                wanted_until,
                tries: 0,
                arrival: 0,
                lease: None,
            });
            Origin::Executed
        };
        let origins = tickets.iter().map(add).collect();
        self.listener.wake();
        Ok(origins)
    }

    async fn watch(&self, keys: &[Key]) -> Result<Vec<Standing>, QueueError> {
        let mut state = self.state();
        let standing = |key| match state.jobs.get_mut(key) {
            Some(job) => {
                job.wanted_until = Instant::now() + INTEREST;
                Standing::Pending
            }
            None => state
                .ended
                .get(key)
                .map_or(Standing::Unknown, |(verdict, _)| {
                    Standing::Ended(verdict.clone())
                }),
        };
        Ok(keys.iter().map(standing).collect())
    }

    async fn lease(
        &self,
        pools: &[Pool],
        count: usize,
        heaviest: Class,
        time: Duration,
    ) -> Result<Vec<Leased>, QueueError> {
        let state = &mut *self.state();
        let take = || {
            let (class, key) = state.next(pools).filter(|(class, _)| *class <= heaviest)?;
            let mut job = state.remove(&key)?;
            let leased = Leased {
                lease: Lease {
                    key,
                    id: fastrand::u64(..),
                },
                class,
                action: job.ticket.action.clone(),
            };
            state.counter += 1;
            state.turns.insert(job.ticket.user.clone(), state.counter);
            job.lease = Some((leased.lease.id, Instant::now() + time));
            state.jobs.insert(leased.lease.key.clone(), job);
            Some(leased)
        };
        Ok(std::iter::from_fn(take)
            .take(count.min(MAX_LEASED))
            .collect())
    }

    async fn renew(&self, leases: &[Lease], time: Duration) -> Result<Vec<bool>, QueueError> {
        let mut state = self.state();
        let renew = |lease: &Lease| {
            state
                .held(lease)
                .map(|job| job.lease = Some((lease.id, Instant::now() + time)))
                .is_some()
        };
        Ok(leases.iter().map(renew).collect())
    }

    async fn finish(&self, lease: &Lease, verdict: Verdict) -> Result<(), QueueError> {
        let mut state = self.state();
        if state.held(lease).is_some() {
            self.end(&mut state, &lease.key, verdict);
        }
        Ok(())
    }

    async fn release(&self, lease: &Lease, blame: Option<Failure>) -> Result<(), QueueError> {
        let mut state = self.state();
        if state.held(lease).is_some() {
            self.requeue(&mut state, &lease.key, blame);
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<Depth, QueueError> {
        let (state, now) = (&mut *self.state(), Instant::now());
        let is_due =
            |job: &&Job| job.wanted_until < now || job.lease.is_some_and(|(_, until)| until < now);
        let mut due: Vec<_> = state
            .jobs
            .values()
            .filter(is_due)
            .map(|job| (job.arrival, job.ticket.key.clone(), job.wanted_until < now))
            .collect();
        due.sort();
        for (_, key, unwanted) in due {
            if unwanted {
                drop(state.remove(&key))
            } else {
                self.requeue(state, &key, Some(agents_lost()))
            }
        }
        state.ended.retain(|_, (_, until)| *until > now);
        state.lanes.retain(|_, users| !users.is_empty());
        if state.jobs.is_empty() {
            state.turns.clear();
        }
        let running = state
            .jobs
            .values()
            .filter(|job| job.lease.is_some())
            .count() as u64;
        Ok(Depth {
            queued: state.jobs.len() as u64 - running,
            running,
        })
    }

    async fn exchange_agents(
        &self,
        _own: Vec<AgentStatus>,
    ) -> Result<Vec<AgentStatus>, QueueError> {
        Ok(Vec::new())
    }
}
