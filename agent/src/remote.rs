//! An agent's side of a farm: dial a coordinator, stay attached, and carry jobs, reports and blobs.
//!
//! Jobs go on running while the agent is detached. It brings them to the next coordinator that it reaches.

use crate::serve::{Agent, Blobs};
use kfarm_cache::{Shelf, Store};
use kfarm_proto::agent_message::Message;
use kfarm_proto::{AgentMessage, Assignment, Digest, Drain, Failure, Heartbeat, Hello, Job, Offer, Report};
use kfarm_toolchain::Slots;
use kfarm_transport::{Address, Connection, Fault, Token};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio_stream::wrappers::UnboundedReceiverStream;

const HEARTBEAT: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// How long a draining agent tries to reach a coordinator, to hand its last results in.
const LAST_TRIES: Duration = Duration::from_secs(10);

pub struct Remote {
    pub coordinators: Vec<Address>,
    pub token: Token,
    /// Keeps downloaded blobs between jobs.
    pub shelf: Option<Shelf>,
}

struct RemoteBlobs {
    connection: watch::Receiver<Option<Connection>>,
    shelf: Option<Shelf>,
}

impl RemoteBlobs {
    /// Tries for as long as the job is not cancelled.
    async fn transfer(&self, call: impl AsyncFn(Connection) -> Result<(), Fault>) -> Result<(), Failure> {
        loop {
            let connection = self.connection.borrow().clone();
            match if let Some(connection) = connection { Some(call(connection).await) } else { None } {
                Some(Ok(())) => return Ok(()),
                Some(Err(Fault::Failed(failure))) => return Err(failure),
                _ => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
    }
}

impl Blobs for RemoteBlobs {
    async fn fetch(&self, inputs: Vec<Digest>) -> Result<Store, Failure> {
        let store = Store::local(self.shelf.clone());
        self.transfer(async |connection| connection.pull(&store, inputs.clone()).await).await?;
        Ok(store)
    }

    async fn deliver(&self, store: &Store, outputs: Vec<Digest>) -> Result<(), Failure> {
        self.transfer(async |connection| connection.push(store, outputs.clone()).await).await
    }
}

impl Remote {
    /// Serves until the agent has drained, which it begins to do once `drain` is true or a tool is replaced. Fails if a
    /// coordinator refuses it. Tools are started from the calling thread.
    pub async fn serve(
        self,
        agent: &Agent,
        offer: Offer,
        slots: &Slots,
        drain: watch::Sender<bool>,
    ) -> Result<(), Fault> {
        let ((to_agent, assignments), (to_link, reports)) = (unbounded_channel(), unbounded_channel());
        let connection = watch::Sender::new(None);
        let blobs = RemoteBlobs { connection: connection.subscribe(), shelf: self.shelf.clone() };
        let link =
            Link { remote: self, offer, connection, to_agent, reports, drain: drain.subscribe(), held: HashMap::new() };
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
            drain.send_replace(true);
            std::future::pending().await
        };
        tokio::select! {
            () = agent.serve(&blobs, slots, assignments, |report| drop(to_link.send(report))) => {}
            () = watch_tools => {}
        }
        link.await.map_err(Failure::environment)??;
        let restart = |tool: &std::path::Path| {
            Failure::environment(format!("{} was replaced: start the agent again", tool.display()))
        };
        agent.tools.changed().map_or(Ok(()), |tool| Err(restart(tool).into()))
    }
}

struct Link {
    remote: Remote,
    offer: Offer,
    connection: watch::Sender<Option<Connection>>,
    to_agent: UnboundedSender<Assignment>,
    reports: UnboundedReceiver<Report>,
    drain: watch::Receiver<bool>,
    /// The jobs that have not been reported.
    held: HashMap<u64, Job>,
}

impl Link {
    async fn run(mut self) -> Result<(), Fault> {
        let mut last_attached = tokio::time::Instant::now();
        let mut last_complaint = String::new();
        loop {
            let ended = self.attach().await;
            if self.connection.send_replace(None).is_some() {
                (last_attached, last_complaint) = (tokio::time::Instant::now(), String::new());
            }
            if *self.drain.borrow() && (self.held.is_empty() || last_attached.elapsed() > LAST_TRIES) {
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
        let connection = Connection::open(&self.remote.coordinators, &self.remote.token, "", CONNECT_TIMEOUT).await?;
        let (outbox, outgoing) = unbounded_channel();
        // The incoming stream says when the connection has failed.
        let send = |message| drop(outbox.send(AgentMessage { message: Some(message) }));
        send(Message::Hello(Hello { offer: Some(self.offer.clone()), resumed: self.held.values().cloned().collect() }));
        let mut incoming = connection.agents().attach(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
        tracing::info!("attached to {}", connection.address);
        self.connection.send_replace(Some(connection));

        let mut heartbeats = tokio::time::interval(HEARTBEAT);
        heartbeats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut draining = false;
        loop {
            tokio::select! {
                assignment = incoming.message() => {
                    let Some(assignment) = assignment? else { return Ok(()) };
                    assignment.cancelled.iter().for_each(|lease| drop(self.held.remove(lease)));
                    self.held.extend(assignment.jobs.iter().map(|job| (job.lease, job.clone())));
                    drop(self.to_agent.send(assignment));
                }
                Some(report) = self.reports.recv() => {
                    self.held.remove(&report.lease);
                    send(Message::Report(report));
                }
                true = async { self.drain.wait_for(|drain| *drain).await.is_ok() }, if !draining => {
                    draining = true;
                    send(Message::Drain(Drain {}));
                }
                _ = heartbeats.tick() => send(Message::Heartbeat(Heartbeat {})),
            }
        }
    }
}
