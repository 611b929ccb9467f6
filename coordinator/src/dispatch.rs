//! The coordinator's two loops. One moves jobs from the queue to agents, and one keeps leases and
//! rosters fresh.

use crate::Coordinator;
use crate::health::Part;
use crate::job_spans::held_job;
use crate::queue::{Depth, rehearse};
use crate::queue::{Lease, Leased, MAX_LEASED, Pool, QueueError};
use crate::roster::{Held, Session, SessionId};
use kfarm_proto::AgentStatus;
use kfarm_proto::{Action, Assignment, Job, Queued};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::metrics::COORDINATOR;
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const UPKEEP_EVERY: Duration = Duration::from_millis(250);

fn room(session: &Session, now: Instant) -> usize {
    if session.draining
        || session.free_memory() == 0
        || session.resting_until.is_some_and(|until| until > now)
    {
        return 0;
    }
    (session.offer.slots as usize).saturating_sub(session.held.len())
}

/// One place for each job that the agents have room for, the emptiest agent's first.
fn places(mut rooms: Vec<(usize, SessionId)>) -> Vec<SessionId> {
    rooms.sort_by_key(|&(room, id)| (std::cmp::Reverse(room), id));
    let largest = rooms.first().map_or(0, |(room, _)| *room);
    let mut places = Vec::new();
    for level in (1..=largest).rev() {
        for &(_, id) in rooms.iter().take_while(|(room, _)| *room >= level) {
            places.push(id);
            if places.len() == MAX_LEASED {
                return places;
            }
        }
    }
    places
}

fn update_gauges(depth: Depth, agents: &[AgentStatus]) {
    let mut slots = 0;
    let mut busy_slots = 0;
    for agent in agents {
        let own_slots = agent.offer.as_ref().map_or(0, |offer| offer.slots);
        slots += i64::from(own_slots);
        busy_slots += i64::from(own_slots.min(agent.jobs));
    }
    COORDINATOR.queued_jobs.set(depth.queued as i64);
    COORDINATOR.running_jobs.set(depth.running as i64);
    COORDINATOR.agents.set(agents.len() as i64);
    COORDINATOR.slots.set(slots);
    COORDINATOR.busy_slots.set(busy_slots);
}

impl Coordinator {
    /// Hands out jobs and keeps leases fresh. Never returns.
    pub async fn run(&self) {
        let dispatch = async {
            loop {
                self.listener.woken().await;
                let dispatched = self.dispatch().await;
                self.health.note(dispatched).or_log("cannot lease jobs");
            }
        };
        let upkeep = async {
            loop {
                let mut kept = self.upkeep().await;
                if kept.is_ok() && self.health.check_queue().is_err() {
                    kept = rehearse(&*self.queue).await;
                }
                let fault = kept.err().map(|error| error.to_string());
                self.health.set(Part::Queue, fault);
                self.listener.wake();
                tokio::time::sleep(UPKEEP_EVERY).await;
            }
        };
        futures::join!(
            dispatch,
            upkeep,
            self.watches.answer(&*self.queue, &self.health)
        );
    }

    async fn dispatch(&self) -> Result<(), QueueError> {
        let mut alike: BTreeMap<Arc<[Pool]>, Vec<(usize, SessionId)>> = BTreeMap::new();
        let now = Instant::now();
        for (&id, session) in &self.sessions().by_id {
            let room = room(session, now);
            if room > 0 {
                alike
                    .entry(session.pools.clone())
                    .or_default()
                    .push((room, id));
            }
        }
        for (pools, rooms) in alike {
            let places = places(rooms);
            let jobs = self
                .queue
                .lease(&pools, places.len(), self.policy.lease)
                .await?;
            if jobs.len() == MAX_LEASED {
                self.listener.wake();
            }
            for lease in self.hand_out(places, jobs) {
                self.queue.release(&lease, None).await?;
            }
        }
        Ok(())
    }

    /// Gives each job the first of the places whose agent has the memory for it, or else the one that has most. Returns
    /// the leases whose agent left or began to drain while they were being taken.
    fn hand_out(&self, mut places: Vec<SessionId>, jobs: Vec<Leased>) -> Vec<Lease> {
        let sessions = &mut self.sessions().by_id;
        places.retain(|id| sessions.get(id).is_some_and(|session| !session.draining));
        let mut assignments: BTreeMap<SessionId, Assignment> = BTreeMap::new();
        let mut unplaced = Vec::new();
        for Leased { lease, action } in jobs {
            let queued = Queued::decode(&action[..]).unwrap_or_default();
            let action = Action::decode(action).unwrap_or_default();
            let memory = if queued.memory > 0 {
                queued.memory
            } else {
                action.likely_memory()
            };
            let free = |at: &usize| sessions[&places[*at]].free_memory();
            let fitting = (0..places.len()).find(|at| free(at) >= memory);
            let place = fitting.or_else(|| (0..places.len()).max_by_key(free));
            let Some((id, session)) = place
                .map(|at| places.remove(at))
                .and_then(|id| Some((id, sessions.get_mut(&id)?)))
            else {
                unplaced.push(lease);
                continue;
            };
            if queued.since > 0 {
                let waited = kfarm_telemetry::now().saturating_sub(queued.since);
                COORDINATOR
                    .queue_wait_seconds
                    .0
                    .observe(waited as f64 / 1e6);
            }
            let held = Held {
                description: held_job(&queued, &action),
                ..Held::new(lease.id, &action, memory)
            };
            session.held.insert(lease.id, held);
            assignments.entry(id).or_default().jobs.push(Job {
                lease: lease.id,
                action: Some(action),
                traceparent: queued.traceparent,
                memory,
            });
        }
        for (id, assignment) in assignments {
            // If the agent has gone, the end of its session releases these.
            sessions[&id]
                .outbox
                .send(assignment)
                .or_log("an agent has gone");
        }
        unplaced
    }

    /// Renews before it sweeps, so that a pause of the queue costs no attached agent its jobs.
    async fn upkeep(&self) -> Result<(), QueueError> {
        let mut holders = Vec::new();
        let mut leases = Vec::new();
        for (&id, session) in &self.sessions().by_id {
            for held in session.held.values() {
                holders.push(id);
                leases.push(held.lease.clone());
            }
        }
        let renewed = self.queue.renew(&leases, self.policy.lease).await?;
        for ((id, lease), _) in holders
            .iter()
            .zip(leases)
            .zip(renewed)
            .filter(|(_, renewed)| !renewed)
        {
            if let Some(session) = self.sessions().by_id.get_mut(id)
                && session.held.remove(&lease.id).is_some()
            {
                session
                    .outbox
                    .send(Assignment {
                        jobs: Vec::new(),
                        cancelled: vec![lease.id],
                    })
                    .or_log("an agent has gone");
            }
        }
        let depth = self.queue.sweep().await?;
        let agents = self.own_agents();
        update_gauges(depth, &agents);
        self.elsewhere
            .send_replace(self.queue.exchange_agents(agents).await?);
        Ok(())
    }
}
