//! The agents that are attached to one coordinator, and the jobs that each holds.

use crate::queue::{Key, Lease, Pool};
use kfarm_proto::{Action, AgentStatus, Assignment, Digest, HeldJob, Offer};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SessionId(pub u64);

pub(crate) struct Held {
    pub lease: Lease,
    /// Where a result is published. For an action that reads files, it is a manifest's key.
    pub cache_key: Option<Digest>,
    pub reads_files: bool,
    pub stage: &'static str,
    pub memory: u64,

    /// Only a traced job has this.
    pub description: Option<HeldJob>,
}

impl Held {
    pub fn new(id: u64, action: &Action, memory: u64) -> Self {
        let digest = action.digest();
        Self {
            lease: Lease {
                key: Key::from(&digest),
                id,
            },
            cache_key: if action.is_cacheable() {
                Some(digest)
            } else {
                action.manifest_key()
            },
            reads_files: !action.is_cacheable(),
            stage: action.stage(),

            memory,
            description: None,
        }
    }
}

pub(crate) struct Session {
    pub offer: Offer,
    pub summary: Offer,
    pub pools: Arc<[Pool]>,
    pub held: HashMap<u64, Held>,
    pub draining: bool,
    /// Set after a job failed for its machine's sake, since the agent would fail the next ones as
    /// quickly.
    pub resting_until: Option<Instant>,
    pub outbox: UnboundedSender<Assignment>,
    pub reports: u64,
}

impl Session {
    /// An agent that names no memory has no bound.
    pub fn free_memory(&self) -> u64 {
        if self.offer.memory == 0 {
            return u64::MAX;
        }
        self.held.values().fold(self.offer.memory, |free, held| {
            free.saturating_sub(held.memory)
        })
    }

    /// The offer as others see it. The lists of files would be most of its bytes.
    pub fn summary_of(offer: &Offer) -> Offer {
        let mut summary = offer.clone();
        summary
            .compilers
            .iter_mut()
            .flat_map(|compiler| &mut compiler.parts)
            .for_each(|part| part.files.clear());
        summary
    }

    pub fn status(&self) -> AgentStatus {
        AgentStatus {
            offer: Some(self.summary.clone()),
            jobs: self.held.len() as u32,
            reports: self.reports,
            draining: self.draining,
            work: self
                .held
                .values()
                .filter_map(|held| held.description.clone())
                .collect(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Sessions {
    pub by_id: BTreeMap<SessionId, Session>,
    pub count: u64,
}

impl Sessions {
    pub fn all(&self) -> impl Iterator<Item = &Session> {
        self.by_id.values()
    }
}
