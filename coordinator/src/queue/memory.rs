//! The queue of a single coordinator.

use super::contract::*;
use super::listener::Listener;
use kfarm_proto::{AgentStatus, Failure, Origin};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;
use tokio::time::Instant;

type Place = (Reverse<Class>, u64);

struct Job {
    ticket: Ticket,
    wanted_until: Instant,
    tries: u32,
    /// The job's number in order of arrival.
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
        job.arrival = self.counter;
        job.lease = None;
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

    /// Queues a ticket's job, or joins the equal job that is there.
    fn add(&mut self, ticket: &Ticket, wanted_until: Instant) -> Origin {
        let Some(job) = self.jobs.get_mut(&ticket.key) else {
            self.ended.remove(&ticket.key);
            self.enqueue(Job {
                ticket: ticket.clone(),
                wanted_until,
                tries: 0,
                arrival: 0,
                lease: None,
            });
            return Origin::Executed;
        };
        job.wanted_until = wanted_until;
        let is_promoted =
            job.lease.is_none() && job.ticket.user.is_batch() && !ticket.user.is_batch();
        if is_promoted && let Some(mut job) = self.remove(&ticket.key) {
            job.ticket.user = ticket.user.clone();
            self.enqueue(job);
        }
        Origin::Joined
    }

    fn watch(&mut self, key: &Key) -> Standing {
        if let Some(job) = self.jobs.get_mut(key) {
            job.wanted_until = Instant::now() + INTEREST;
            return Standing::Pending;
        }
        match self.ended.get(key) {
            Some((verdict, _)) => Standing::Ended(verdict.clone()),
            None => Standing::Unknown,
        }
    }

    fn lease_next(&mut self, pools: &[Pool], time: Duration) -> Option<Leased> {
        let key = self.next(pools)?;
        let mut job = self.remove(&key)?;
        let id = fastrand::u64(..);
        let action = job.ticket.action.clone();
        self.counter += 1;
        self.turns.insert(job.ticket.user.clone(), self.counter);
        job.lease = Some((id, Instant::now() + time));
        self.jobs.insert(key.clone(), job);
        Some(Leased {
            lease: Lease { key, id },
            action,
        })
    }

    /// Returns whether the lease still held.
    fn renew(&mut self, lease: &Lease, time: Duration) -> bool {
        let Some(job) = self.held(lease) else {
            return false;
        };
        job.lease = Some((lease.id, Instant::now() + time));
        true
    }

    fn held(&mut self, lease: &Lease) -> Option<&mut Job> {
        self.jobs
            .get_mut(&lease.key)
            .filter(|job| job.lease.is_some_and(|(id, _)| id == lease.id))
    }

    fn next(&self, pools: &[Pool]) -> Option<Key> {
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
        heads.min().map(|(_, _, (_, key))| key.clone())
    }
}

impl MemoryQueue {
    pub fn new(listener: Listener) -> Self {
        Self {
            state: Mutex::default(),
            listener,
        }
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
        let mut state = self.state.lock();
        let new = tickets
            .iter()
            .filter(|ticket| !state.jobs.contains_key(&ticket.key))
            .count();
        if new > 0 && state.jobs.len() + new > limit {
            return Err(QueueError::Full(limit));
        }
        let wanted_until = Instant::now() + INTEREST;
        let origins = tickets
            .iter()
            .map(|ticket| state.add(ticket, wanted_until))
            .collect();
        self.listener.wake();
        Ok(origins)
    }

    async fn watch(&self, keys: &[Key]) -> Result<Vec<Standing>, QueueError> {
        let mut state = self.state.lock();
        Ok(keys.iter().map(|key| state.watch(key)).collect())
    }

    async fn lease(
        &self,
        pools: &[Pool],
        count: usize,

        time: Duration,
    ) -> Result<Vec<Leased>, QueueError> {
        let mut state = self.state.lock();
        Ok(std::iter::from_fn(|| state.lease_next(pools, time))
            .take(count.min(MAX_LEASED))
            .collect())
    }

    async fn renew(&self, leases: &[Lease], time: Duration) -> Result<Vec<bool>, QueueError> {
        let mut state = self.state.lock();
        Ok(leases
            .iter()
            .map(|lease| state.renew(lease, time))
            .collect())
    }

    async fn finish(&self, lease: &Lease, verdict: Verdict) -> Result<(), QueueError> {
        let mut state = self.state.lock();
        if state.held(lease).is_some() {
            self.end(&mut state, &lease.key, verdict);
        }
        Ok(())
    }

    async fn release(&self, lease: &Lease, blame: Option<Failure>) -> Result<(), QueueError> {
        let mut state = self.state.lock();
        if state.held(lease).is_some() {
            self.requeue(&mut state, &lease.key, blame);
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<Depth, QueueError> {
        let state = &mut *self.state.lock();
        let now = Instant::now();
        let mut due = Vec::new();
        for job in state.jobs.values() {
            let is_unwanted = job.wanted_until < now;
            if is_unwanted || job.lease.is_some_and(|(_, until)| until < now) {
                due.push((job.arrival, job.ticket.key.clone(), is_unwanted));
            }
        }
        due.sort();
        for (_, key, is_unwanted) in due {
            if is_unwanted {
                state.remove(&key);
            } else {
                self.requeue(state, &key, Some(agents_lost()));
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
