//! What every queue does: its trait, its values and its limits.

use bytes::Bytes;
use kfarm_proto::{ActionResult, AgentStatus, Digest, Failure, FailureKind, Origin};
use std::sync::Arc;
use std::time::Duration;

/// Waiters renew their interest instead of being counted, so a coordinator that dies leaves nothing
/// behind.
pub const INTEREST: Duration = Duration::from_secs(3);

/// How long a verdict is kept for a waiter that missed its announcement.
pub const ECHO: Duration = Duration::from_secs(5);

/// How long a coordinator's list of agents outlives its last announcement.
pub const ROSTER_LIFE: Duration = Duration::from_secs(3);

/// How often a job is tried before it fails.
pub const MAX_TRIES: u32 = 4;

/// The most jobs that one call leases.
pub const MAX_LEASED: usize = 256;

pub type Verdict = Result<ActionResult, Failure>;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(super) Arc<str>);

        impl $name {
            /// Hashes the text, so that no user's text reaches a Redis key.
            pub fn of(text: &str) -> Self {
                Self(Digest::of(text.as_bytes()).to_string()[..32].into())
            }
        }
    )*};
}

names! {
    /// What an agent must offer to run a job.
    Pool
    User
}

impl User {
    /// The user under whom this user's batches queue. `queue.lua` knows the `~` too.
    pub fn in_batch(&self) -> Self {
        Self(format!("~{}", self.0).into())
    }

    pub(super) fn is_batch(&self) -> bool {
        self.0.starts_with('~')
    }
}

/// An action's digest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(pub(super) Arc<str>);

impl From<&Digest> for Key {
    fn from(action: &Digest) -> Self {
        Self(action.to_string().into())
    }
}

/// A weight, in steps of about a fifth. Jobs of one class run in the order of their arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(pub(super) u8);

impl Class {
    pub fn of(weight: u64) -> Self {
        Self(((weight as f64 + 1.0).log2() * 4.0) as u8)
    }
}

#[derive(Clone, Debug)]
pub struct Ticket {
    pub key: Key,
    pub pool: Pool,
    pub user: User,
    pub class: Class,
    /// An `Action` and a `Queued` message, encoded one after the other.
    pub action: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub key: Key,
    pub id: u64,
}

#[derive(Debug)]
pub struct Leased {
    pub lease: Lease,
    pub action: Bytes,
}

#[derive(Debug, PartialEq)]
#[allow(
    clippy::large_enum_variant,
    reason = "a list of them lasts for one call"
)]
pub enum Standing {
    Pending,
    Ended(Verdict),
    /// The queue has lost the job, or dropped it.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub queued: u64,
    pub running: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum QueueError {
    #[error("the queue is at its limit of {0} jobs")]
    Full(usize),
    #[error("{}", describe(.0))]
    Down(#[from] ::redis::RedisError),
}

fn describe(error: &::redis::RedisError) -> String {
    if error.is_io_error() {
        format!("the coordinator cannot reach Redis: {error}")
    } else {
        format!("Redis refuses the coordinator: {error}")
    }
}

impl From<QueueError> for Failure {
    fn from(error: QueueError) -> Self {
        let kind = match error {
            QueueError::Full(_) => FailureKind::OverLimit,
            QueueError::Down(_) => FailureKind::QueueDown,
        };
        Self::new(kind, error)
    }
}

/// The verdict on a job whose last try ended without a report.
pub(crate) fn agents_lost() -> Failure {
    Failure::environment(format!(
        "a job was tried {MAX_TRIES} times, and its last agent was lost while running it"
    ))
}

/// A queue tells its [`Listener`](crate::Listener) when a job is queued or ends, at whichever
/// coordinator.
#[async_trait::async_trait]
pub trait Queue: Send + Sync {
    /// Says for each ticket whether it made a job or joined one. If that would pass `limit` jobs,
    /// takes none.
    async fn submit(&self, tickets: &[Ticket], limit: usize) -> Result<Vec<Origin>, QueueError>;

    /// Renews the interest in the jobs.
    async fn watch(&self, keys: &[Key]) -> Result<Vec<Standing>, QueueError>;

    /// Takes up to `count` jobs.
    async fn lease(
        &self,
        pools: &[Pool],
        count: usize,

        time: Duration,
    ) -> Result<Vec<Leased>, QueueError>;

    /// Says for each lease whether it still held.
    async fn renew(&self, leases: &[Lease], time: Duration) -> Result<Vec<bool>, QueueError>;

    /// Ends the job, if the lease holds.
    async fn finish(&self, lease: &Lease, verdict: Verdict) -> Result<(), QueueError>;

    /// Queues the job again, if the lease holds. With `blame` that counts as a try, and the last
    /// try ends with it.
    async fn release(&self, lease: &Lease, blame: Option<Failure>) -> Result<(), QueueError>;

    /// Releases the leases that have run out, and drops the jobs that nobody wants.
    async fn sweep(&self) -> Result<Depth, QueueError>;

    /// Announces this coordinator's agents, and returns those of the others.
    async fn exchange_agents(&self, own: Vec<AgentStatus>) -> Result<Vec<AgentStatus>, QueueError>;
}
