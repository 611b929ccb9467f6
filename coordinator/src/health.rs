//! What keeps a coordinator from serving, for its log, its health checks and its clients.

use crate::queue::QueueError;
use kfarm_proto::{Failure, FailureKind};
use kfarm_telemetry::metrics::{self, COORDINATOR};
use std::collections::BTreeMap;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Queue,
    Connections,
}

pub(crate) type Faults = BTreeMap<Part, String>;

#[derive(Default)]
pub(crate) struct Health(watch::Sender<Faults>);

impl Health {
    /// Records a part's fault, or that it has none.
    pub fn set(&self, part: Part, fault: Option<String>) {
        self.0.send_modify(|faults| {
            match (faults.remove(&part), &fault) {
                (None, Some(fault)) => tracing::warn!("{fault}"),
                (Some(_), None) if part == Part::Queue => tracing::info!("the queue is back"),
                (Some(_), None) => tracing::info!("connections are accepted again"),
                _ => {}
            }
            faults.extend(fault.map(|fault| (part, fault)));
            COORDINATOR.ready.set(faults.is_empty().into());
            metrics::explain_readiness(faults.values().map(|fault| format!("{fault}\n")).collect());
        });
    }

    /// A queue that has failed one call counts as down until it passes a rehearsal. Its other calls
    /// may work, and jobs would then wait for ever.
    pub fn note<T>(&self, result: Result<T, QueueError>) -> Result<T, QueueError> {
        if let Err(error @ QueueError::Down(_)) = &result {
            self.set(Part::Queue, Some(error.to_string()));
        }
        result
    }

    pub fn check_queue(&self) -> Result<(), Failure> {
        match self.0.borrow().get(&Part::Queue) {
            Some(fault) => Err(Failure::new(FailureKind::QueueDown, fault)),
            None => Ok(()),
        }
    }

    pub fn faults(&self) -> Vec<String> {
        self.0.borrow().values().cloned().collect()
    }

    pub fn subscribe(&self) -> watch::Receiver<Faults> {
        self.0.subscribe()
    }
}
