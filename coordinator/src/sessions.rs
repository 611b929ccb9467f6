//! Serves an attached agent: what it reports, and what becomes of its jobs when it goes.

use crate::Coordinator;
use crate::job_spans::spans_of;
use crate::matching;
use crate::queue::{self, Verdict};
use crate::roster::{Held, Session, SessionId};
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};
use kfarm_proto::agent_message::Message;
use kfarm_proto::{AgentMessage, Assignment, FailureKind, Hello};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::metrics::{COORDINATOR, count_verdict};
use std::collections::HashMap;

use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

const REST: std::time::Duration = std::time::Duration::from_millis(500);

impl Coordinator {
    /// Serves one agent until its messages end, stop coming, or it has drained. Then its jobs go to
    /// others.
    pub async fn attend(
        &self,
        hello: Hello,
        mut inbox: impl Stream<Item = AgentMessage> + Unpin,
        outbox: UnboundedSender<Assignment>,
    ) {
        let (id, name) = self.admit(hello, outbox);
        let mut settling = FuturesUnordered::new();
        let mut last_heard = Instant::now();
        let mut blame = Some(queue::agents_lost());
        let ending = loop {
            tokio::select! {
                biased;
                Some(()) = settling.next() => {}
                message = inbox.next() => {
                    let Some(message) = message else { break "has gone" };
                    if matches!(message.message, Some(Message::HandBack(_))) {
                        blame = None;
                        break "has handed its work back";
                    }
                    last_heard = Instant::now();
                    settling.extend(self.receive(id, message).map(|(held, verdict)| self.settle(held, verdict)));
                }
                () = tokio::time::sleep_until(last_heard + self.policy.lease) => break "has been silent for too long",
            }
            if self
                .sessions()
                .by_id
                .get(&id)
                .is_none_or(|session| session.draining && session.held.is_empty())
            {
                break "has drained";
            }
        };
        // The outbox stays open until the reports are settled, so that the agent does not leave
        // before.
        let session = self.sessions().by_id.remove(&id);
        let held: Vec<&Held> = session
            .iter()
            .flat_map(|session| session.held.values())
            .collect();
        tracing::info!("agent {name:?} {ending}, with {} jobs", held.len());
        let reason = if blame.is_some() {
            "agent lost"
        } else {
            "handed back"
        };
        COORDINATOR
            .retries
            .add(&[("reason", reason)], held.len() as u64);
        // If the queue is down, the leases run out instead.
        let releases = held
            .iter()
            .map(|held| self.queue.release(&held.lease, blame.clone()));
        let (released, ()) = futures::join!(
            futures::future::join_all(releases),
            settling.collect::<()>()
        );
        for release in released {
            release.or_log("cannot release a job");
        }
    }

    /// The next renewal cancels those of the resumed jobs whose leases have ended.
    fn admit(&self, hello: Hello, outbox: UnboundedSender<Assignment>) -> (SessionId, String) {
        let offer = hello.offer.unwrap_or_default();
        self.last_refusal.send_replace(None);
        let name = offer.name.clone();
        tracing::info!("agent {name:?} attached, with {} slots", offer.slots);
        let mut held = HashMap::new();
        for job in hello.resumed {
            held.insert(
                job.lease,
                Held::new(job.lease, &job.action.unwrap_or_default(), job.memory),
            );
        }
        outbox
            .send(Assignment::default())
            .or_log("an agent left at once");
        let session = Session {
            pools: matching::pools(&offer).into(),
            summary: Session::summary_of(&offer),
            offer,
            held,
            draining: false,
            resting_until: None,
            outbox,
            reports: 0,
        };
        let mut sessions = self.sessions();
        sessions.count += 1;
        let id = SessionId(sessions.count);
        sessions.by_id.insert(id, session);
        self.listener.wake();
        (id, name)
    }

    /// Returns a report that is under one of the session's leases.
    fn receive(&self, id: SessionId, message: AgentMessage) -> Option<(Held, Verdict)> {
        let mut sessions = self.sessions();
        let session = sessions.by_id.get_mut(&id)?;
        match message.message? {
            Message::Hello(_) | Message::Heartbeat(_) | Message::HandBack(_) => None,
            Message::Drain(_) => {
                session.draining = true;
                None
            }
            Message::Report(report) => {
                let held = session.held.remove(&report.lease)?;
                let verdict: Verdict = report.verdict.unwrap_or_default().into();
                session.reports += 1;
                if verdict
                    .as_ref()
                    .is_err_and(|failure| failure.kind() == FailureKind::Environment)
                {
                    session.resting_until = Some(Instant::now() + REST);
                }
                self.listener.wake();
                Some((held, verdict))
            }
        }
    }

    /// Only a result is ever cached, and only under a lease that was just renewed.
    async fn settle(&self, held: Held, mut verdict: Verdict) {
        count_verdict(
            (&COORDINATOR.jobs, &COORDINATOR.repairs),
            held.stage,
            &verdict,
        );
        let settled = async {
            let spans = std::mem::take(spans_of(&mut verdict));
            if let (Ok(result), Some(key)) = (&verdict, &held.cache_key) {
                if self
                    .queue
                    .renew(std::slice::from_ref(&held.lease), self.policy.lease)
                    .await?
                    != [true]
                {
                    return Ok(());
                }
                if held.reads_files {
                    self.store.remember_frontends(key, result).await;
                } else if let Err(failure) = self.store.publish(key, result).await {
                    verdict = Err(failure);
                }
            }
            *spans_of(&mut verdict) = spans;
            match verdict {
                Err(failure) if failure.kind() == FailureKind::Environment => {
                    COORDINATOR.retries.add(&[("reason", "machine failed")], 1);
                    self.queue.release(&held.lease, Some(failure)).await
                }
                verdict => self.queue.finish(&held.lease, verdict).await,
            }
        };
        if let Err(error) = self.health.note(settled.await) {
            tracing::warn!("a report is lost, and its job will run again: {error}");
        }
    }
}
