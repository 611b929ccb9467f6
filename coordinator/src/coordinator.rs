//! A coordinator's state. Whatever must outlive it is in the queue or the store.

use crate::health::Health;
use crate::queue::Listener;
use crate::queue::{MemoryQueue, Queue};
use crate::roster::Sessions;
use crate::watches::Watches;
use kfarm_cache::Store;
use kfarm_proto::{AgentStatus, Failure, FarmStatus};
use parking_lot::{Mutex, MutexGuard};
use std::time::Duration;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

const REFUSAL_SHOWS_FOR: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long an agent may be silent before its jobs go to others.
    pub lease: Duration,
    /// The most jobs that may be queued or running.
    pub max_jobs: usize,
    /// The most bytes of IR in a device module.
    pub max_module_bytes: u64,
}

impl Policy {
    /// For a coordinator inside a launcher, whose one agent cannot be lost but may be suspended
    /// with it.
    pub const UNLIMITED: Self = Self {
        lease: Duration::from_secs(365 * 24 * 3600),
        max_jobs: usize::MAX,
        max_module_bytes: u64::MAX,
    };
}

pub struct Coordinator {
    pub(crate) store: Store,
    pub(crate) queue: Box<dyn Queue>,
    pub(crate) listener: Listener,
    pub(crate) policy: Policy,
    sessions: Mutex<Sessions>,
    /// The agents of the other coordinators, as last announced.
    pub(crate) elsewhere: watch::Sender<Vec<AgentStatus>>,
    pub(crate) health: Health,
    pub(crate) watches: Watches,
    /// When a job was last refused for want of an agent.
    pub(crate) last_refusal: watch::Sender<Option<Instant>>,
    /// Bounds how many modules are split at once: a split takes a core, and memory of several times
    /// its module's size.
    pub(crate) splits: Semaphore,
}

impl Coordinator {
    /// `listener` is the one that `queue` was given. Nothing happens until [`Self::run`] does.
    pub fn new(store: Store, queue: Box<dyn Queue>, listener: Listener, policy: Policy) -> Self {
        let splits = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from));
        let elsewhere = watch::Sender::new(Vec::new());
        let last_refusal = watch::Sender::new(None);
        Self {
            store,
            queue,
            listener,
            policy,
            sessions: Mutex::default(),
            elsewhere,
            health: Health::default(),
            watches: Watches::default(),
            last_refusal,
            splits,
        }
    }

    pub fn in_memory(store: Store, policy: Policy) -> Self {
        let listener = Listener::default();
        Self::new(
            store,
            Box::new(MemoryQueue::new(listener.clone())),
            listener,
            policy,
        )
    }

    pub(crate) fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock()
    }

    pub(crate) fn own_agents(&self) -> Vec<AgentStatus> {
        self.sessions()
            .all()
            .map(|session| session.status())
            .collect()
    }

    pub async fn status(&self) -> Result<FarmStatus, Failure> {
        let depth = self.queue.sweep().await?;
        let mut agents = self.own_agents();
        agents.extend(self.queue.exchange_agents(agents.clone()).await?);
        agents.sort_by_cached_key(|agent| agent.offer.as_ref().map(|offer| offer.name.clone()));
        let lacks_agent = self
            .last_refusal
            .borrow()
            .is_some_and(|at| at.elapsed() < REFUSAL_SHOWS_FOR);
        Ok(FarmStatus {
            agents,
            queued: depth.queued,
            running: depth.running,
            lacks_agent,
            faults: self.health.faults(),
        })
    }
}
