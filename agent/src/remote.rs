//! An agent's side of a farm: dial a coordinator, stay attached, and carry jobs, reports and blobs.
//!
//! Jobs go on running while the agent is detached. It brings them to the next coordinator that it
//! reaches.

use crate::agent::Agent;
use crate::serve::Blobs;
use kfarm_cache::{DiskCache, Store};
use kfarm_process::Slots;
use kfarm_proto::agent_message::Message;
use kfarm_proto::{
    AgentMessage, Assignment, Digest, Drain, Failure, HandBack, Heartbeat, Hello, Job, Offer,
    Report,
};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::metrics::AGENT;
use kfarm_transport::{Address, Connection, Fault, Token};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_stream::wrappers::UnboundedReceiverStream;

const HEARTBEAT: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// How long a draining agent tries to reach a coordinator, to hand its last results in.
const LAST_TRIES: Duration = Duration::from_secs(10);

/// What an agent is to do. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Course {
    Serve,
    /// Finish the jobs in hand, take no more, and leave.
    Drain,
    /// Leave now, and have the jobs in hand go to others.
    HandBack,
}

fn begin_to_drain(course: &watch::Sender<Course>) {
    course.send_modify(|course| *course = Course::Drain.max(*course));
}

fn hand_in(link: &UnboundedSender<Report>, report: Report) {
    link.send(report)
        .or_log("a report came after the agent left");
}

/// A failure is only logged, since the incoming stream tells when the connection has failed.
fn send(outbox: &UnboundedSender<AgentMessage>, message: Message) {
    outbox
        .send(AgentMessage {
            message: Some(message),
        })
        .or_log("cannot send to the coordinator");
}

pub struct Remote {
    pub coordinators: Vec<Address>,
    pub token: Token,
    /// Keeps downloaded blobs between jobs.
    pub cache: Option<DiskCache>,
    /// Leave after this long without a job.
    pub idle_exit: Option<Duration>,
}

struct RemoteBlobs {
    connection: watch::Receiver<Option<Connection>>,
    cache: Option<DiskCache>,
}

impl RemoteBlobs {
    /// Tries for as long as the job is not cancelled.
    async fn transfer(
        &self,
        call: impl AsyncFn(Connection) -> Result<(), Fault>,
    ) -> Result<(), Failure> {
        loop {
            let connection = self.connection.borrow().clone();
            if let Some(connection) = connection {
                match call(connection).await {
                    Ok(()) => return Ok(()),
                    Err(Fault::Failed(failure)) => return Err(failure),
                    Err(fault) => tracing::debug!("trying a transfer again: {fault}"),
                }
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

impl Blobs for RemoteBlobs {
    async fn fetch(&self, inputs: Vec<Digest>) -> Result<Store, Failure> {
        let store = Store::local(self.cache.clone());
        self.transfer(async |connection| connection.pull(&store, inputs.clone()).await)
            .await?;
        Ok(store)
    }

    async fn deliver(&self, store: &Store, outputs: Vec<Digest>) -> Result<(), Failure> {
        self.transfer(async |connection| connection.push(store, outputs.clone()).await)
            .await
    }
}

impl Remote {
    /// Serves until the agent has left, as `course` or a replaced tool makes it. Fails if a
    /// coordinator refuses it. Tools are started from the calling thread.
    pub async fn serve(
        self,
        agent: &Agent,
        offer: Offer,
        slots: &Slots,
        course: watch::Sender<Course>,
    ) -> Result<(), Fault> {
        let (to_agent, assignments) = unbounded_channel();
        let (to_link, reports) = unbounded_channel();
        let connection = watch::Sender::new(None);
        let blobs = RemoteBlobs {
            connection: connection.subscribe(),
            cache: self.cache.clone(),
        };
        let link = Link {
            remote: self,
            offer,
            connection,
            to_agent,
            reports,
            course: course.clone(),
            held: HashMap::new(),
            last_busy: Instant::now(),
        };
        // On a task of its own, heartbeats go out however busy the jobs keep this thread.
        let link = tokio::spawn(link.run());
        let watch_tools = async {
            let changed = loop {
                tokio::time::sleep(HEARTBEAT).await;
                if let Some(changed) = agent.tools.changed() {
                    break changed;
                }
            };
            tracing::warn!("draining, since {} was replaced", changed.display());
            begin_to_drain(&course);
            std::future::pending().await
        };
        tokio::select! {
            () = agent.serve(&blobs, slots, assignments, |report| hand_in(&to_link, report)) => {}
            () = watch_tools => {}
        }
        link.await.map_err(Failure::environment)??;
        match agent.tools.changed() {
            Some(tool) => Err(Failure::environment(format!(
                "{} was replaced: start the agent again",
                tool.display()
            ))
            .into()),
            None => Ok(()),
        }
    }
}

struct Link {
    remote: Remote,
    offer: Offer,
    connection: watch::Sender<Option<Connection>>,
    to_agent: UnboundedSender<Assignment>,
    reports: UnboundedReceiver<Report>,
    course: watch::Sender<Course>,
    /// The jobs that have not been reported.
    held: HashMap<u64, Job>,
    last_busy: Instant,
}

impl Link {
    fn drain_if_idle(&self) {
        let is_due = self
            .remote
            .idle_exit
            .is_some_and(|limit| self.last_busy.elapsed() >= limit);
        if is_due && self.held.is_empty() && *self.course.borrow() == Course::Serve {
            tracing::info!("leaving, since there is no work");
            begin_to_drain(&self.course);
        }
    }

    async fn run(mut self) -> Result<(), Fault> {
        let mut last_attached = Instant::now();
        let mut last_complaint = String::new();
        loop {
            let ended = self.attach().await;
            AGENT.ready.set(0);
            if self.connection.send_replace(None).is_some() {
                last_attached = Instant::now();
                last_complaint = String::new();
            }
            self.drain_if_idle();
            let course = *self.course.borrow();
            let is_done = self.held.is_empty() || last_attached.elapsed() > LAST_TRIES;
            if course == Course::HandBack || course == Course::Drain && is_done {
                return Ok(());
            }
            let complaint = match ended {
                Ok(()) => "the coordinator ended the session".to_owned(),
                Err(Fault::Unreachable(cause)) => cause,
                Err(refused) => return Err(refused),
            };
            if complaint != last_complaint {
                tracing::warn!("detached, and trying again: {complaint}");
                last_complaint = complaint;
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn attach(&mut self) -> Result<(), Fault> {
        let connection = Connection::open(
            &self.remote.coordinators,
            &self.remote.token,
            "",
            CONNECT_TIMEOUT,
        )
        .await?;
        let (outbox, outgoing) = unbounded_channel();

        send(
            &outbox,
            Message::Hello(Hello {
                offer: Some(self.offer.clone()),
                resumed: self.held.values().cloned().collect(),
            }),
        );
        let mut incoming = connection
            .agents()
            .attach(UnboundedReceiverStream::new(outgoing))
            .await?
            .into_inner();
        tracing::info!("attached to {}", connection.address);
        self.connection.send_replace(Some(connection));
        AGENT.ready.set(1);
        AGENT.slots.set(self.offer.slots.into());

        let mut heartbeats = tokio::time::interval(HEARTBEAT);
        heartbeats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut course = self.course.subscribe();
        let mut told = Course::Serve;
        loop {
            tokio::select! {
                assignment = incoming.message() => {
                    let Some(assignment) = assignment? else { return Ok(()) };
                    for lease in &assignment.cancelled {
                        self.held.remove(lease);
                    }
                    self.held.extend(assignment.jobs.iter().map(|job| (job.lease, job.clone())));
                    self.to_agent.send(assignment).or_log("the agent has stopped");
                }
                Some(report) = self.reports.recv() => {
                    self.held.remove(&report.lease);
                    self.last_busy = Instant::now();
                    send(&outbox, Message::Report(report));
                }
                Ok(next) = async { course.wait_for(|now| *now > told).await.map(|now| *now) } => {
                    told = next;
                    let message = match next {
                        Course::Drain => Message::Drain(Drain {}),
                        _ => Message::HandBack(HandBack {}),
                    };
                    send(&outbox, message);
                }
                _ = heartbeats.tick() => {
                    send(&outbox, Message::Heartbeat(Heartbeat {}));
                    self.drain_if_idle();
                }
            }
        }
    }
}
