//! The coordinator's two loops. One moves jobs from the queue to agents, and one keeps leases and rosters fresh.

use crate::Coordinator;
use crate::queue::{Class, Lease, Leased, MAX_LEASED, Pool, QueueError};
use crate::roster::{Held, Session, SessionId};
use kfarm_proto::{Action, Assignment, Job, Queued};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::metrics::COORDINATOR;
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const UPKEEP_EVERY: Duration = Duration::from_millis(250);

/// A job up to this weight is mostly the fixed price of starting its tools.
const SMALL_WEIGHT: u64 = 200;

/// Idle slots are filled first. What is then left of the small jobs may wait at an agent, behind other small ones.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    IdleSlots,
    SmallAhead,
}

fn room(session: &Session, round: Round, now: Instant) -> usize {
    let (slots, held) = (session.offer.slots as usize, session.held.len());
    match round {
        _ if session.draining || session.resting_until.is_some_and(|until| until > now) => 0,
        Round::IdleSlots => slots.saturating_sub(held),
        Round::SmallAhead
            if held >= slots
                && held < 2 * slots
                && session.held.values().all(|held| held.is_small) =>
        {
            2 * slots - held
        }
        Round::SmallAhead => 0,
    }
}

/// One place for each job that the agents have room for, the emptiest agent's first.
fn places(mut rooms: Vec<(usize, SessionId)>) -> Vec<SessionId> {
    rooms.sort_by_key(|&(room, id)| (std::cmp::Reverse(room), id));
    let rooms = &rooms;
    let levels = (1..=rooms.first().map_or(0, |(room, _)| *room)).rev();
    let at_level = |level| {
        rooms
            .iter()
            .take_while(move |(room, _)| *room >= level)
            .map(|(_, id)| *id)
    };
    levels.flat_map(at_level).take(MAX_LEASED).collect()
}

impl Coordinator {
    /// Never returns.
    pub async fn run(&self) {
        let dispatch = async {
            loop {
                self.listener.woken().await;
                for round in [Round::IdleSlots, Round::SmallAhead] {
                    // The upkeep reports a queue that is down.
                    self.dispatch(round).await.or_log("cannot lease jobs");
                }
            }
        };
        let upkeep = async {
            loop {
                let kept = self.upkeep().await;
                COORDINATOR.ready.set(kept.is_ok().into());
                match (self.healthy.send_replace(kept.is_ok()), kept) {
                    (true, Err(error)) => tracing::warn!("{error}"),
                    (false, Ok(())) => tracing::info!("the queue is back"),
                    _ => {}
                }
                self.listener.wake();
                tokio::time::sleep(UPKEEP_EVERY).await;
            }
        };
        futures::join!(dispatch, upkeep);
    }

    async fn dispatch(&self, round: Round) -> Result<(), QueueError> {
        let mut alike: BTreeMap<Arc<[Pool]>, Vec<(usize, SessionId)>> = BTreeMap::new();
        let now = Instant::now();
        for (&id, session) in &self.sessions().by_id {
            let room = room(session, round, now);
            if room > 0 {
                alike
                    .entry(session.pools.clone())
                    .or_default()
                    .push((room, id));
            }
        }
        let heaviest = if round == Round::SmallAhead {
            Class::of(SMALL_WEIGHT)
        } else {
            Class::ANY
        };
        for (pools, rooms) in alike {
            let places = places(rooms);
            let jobs = self
                .queue
                .lease(&pools, places.len(), heaviest, self.policy.lease)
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

    /// Returns the leases whose agent left or began to drain while they were being taken.
    fn hand_out(&self, places: Vec<SessionId>, jobs: Vec<Leased>) -> Vec<Lease> {
        let mut batches: BTreeMap<SessionId, Vec<Leased>> = BTreeMap::new();
        places
            .into_iter()
            .zip(jobs)
            .for_each(|(id, job)| batches.entry(id).or_default().push(job));
        let mut sessions = self.sessions();
        let mut unplaced = Vec::new();
        for (id, batch) in batches {
            let Some(session) = sessions
                .by_id
                .get_mut(&id)
                .filter(|session| !session.draining)
            else {
                unplaced.extend(batch.into_iter().map(|job| job.lease));
                continue;
            };
            let mut assignment = Assignment::default();
            for Leased {
                lease,
                class,
                action,
            } in batch
            {
                let Queued { traceparent, since } = Queued::decode(&action[..]).unwrap_or_default();
                if since > 0 {
                    COORDINATOR
                        .queue_wait_seconds
                        .0
                        .observe(kfarm_telemetry::now().saturating_sub(since) as f64 / 1e6);
                }
                let action = Action::decode(action).unwrap_or_default();
                session.held.insert(
                    lease.id,
                    Held::new(lease.id, &action, class <= Class::of(SMALL_WEIGHT)),
                );
                assignment.jobs.push(Job {
                    lease: lease.id,
                    action: Some(action),
                    traceparent,
                });
            }
            // If the agent has gone, the end of its session releases these.
            session.outbox.send(assignment).or_log("an agent has gone");
        }
        unplaced
    }

    /// Renews before it sweeps, so that a pause of the queue costs no attached agent its jobs.
    async fn upkeep(&self) -> Result<(), QueueError> {
        let leases_of = |(&id, session): (&SessionId, &Session)| {
            session
                .held
                .values()
                .map(|held| (id, held.lease.clone()))
                .collect::<Vec<_>>()
        };
        let (holders, leases): (Vec<SessionId>, Vec<Lease>) =
            self.sessions().by_id.iter().flat_map(leases_of).unzip();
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
        let (depth, agents) = (self.queue.sweep().await?, self.own_agents());
        let slots = |agent: &kfarm_proto::AgentStatus| {
            i64::from(agent.offer.as_ref().map_or(0, |offer| offer.slots))
        };
        COORDINATOR.queued_jobs.set(depth.queued as i64);
        COORDINATOR.running_jobs.set(depth.running as i64);
        COORDINATOR.agents.set(agents.len() as i64);
        COORDINATOR.slots.set(agents.iter().map(slots).sum());
        COORDINATOR.busy_slots.set(
            agents
                .iter()
                .map(|agent| slots(agent).min(agent.jobs.into()))
                .sum(),
        );
        self.elsewhere
            .send_replace(self.queue.exchange_agents(agents).await?);
        Ok(())
    }
}
