//! One action's way through the coordinator: from the cache, or through the queue and into the cache.

use crate::scheduler::{LeaseId, Scheduler};
use kfarm_cache::Store;
use kfarm_proto::{Action, ActionResult, Failure, Job, Origin, Outcome};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::Notify;

pub struct Coordinator {
    pub(crate) store: Store,
    scheduler: Mutex<Scheduler>,
    queued: Notify,
}

impl Coordinator {
    pub fn new(store: Store) -> Self {
        Self { store, scheduler: Mutex::default(), queued: Notify::new() }
    }

    fn scheduler(&self) -> MutexGuard<'_, Scheduler> {
        self.scheduler.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gets an action's result. Of the jobs that wait, the one with the greatest `weight` starts first.
    pub async fn execute(&self, action: Action, weight: u64) -> Result<Outcome, Failure> {
        let mut outcomes = self.execute_all(vec![(action, weight)]).await?;
        Ok(outcomes.remove(0))
    }

    /// Queues all the misses at once, so that no agent starts a short one for want of seeing a longer one.
    pub(crate) async fn execute_all(&self, actions: Vec<(Action, u64)>) -> Result<Vec<Outcome>, Failure> {
        let lookups = actions.iter().map(|(action, _)| async { self.store.result(&action.digest()).await });
        let hits = futures::future::join_all(lookups).await;
        let outcomes: Vec<_> = {
            let mut scheduler = self.scheduler();
            let submit = |((action, weight), hit): (_, Option<_>)| hit.ok_or_else(|| scheduler.submit(action, weight));
            actions.into_iter().zip(hits).map(submit).collect()
        };
        self.queued.notify_waiters();
        futures::future::try_join_all(outcomes.into_iter().map(|outcome| async {
            let (result, origin) = match outcome {
                Ok(hit) => (hit, Origin::Cache),
                Err((verdict, origin)) => (verdict.await.map_err(Failure::environment)??, origin),
            };
            Ok(Outcome { result: Some(result), origin: origin.into() })
        }))
        .await
    }

    /// Returns once a job is queued. Another agent may still lease it first.
    pub async fn wait_for_work(&self) {
        loop {
            let queued = self.queued.notified();
            if self.scheduler().has_work() {
                return;
            }
            queued.await;
        }
    }

    pub fn lease(&self) -> Option<Job> {
        self.scheduler().lease()
    }

    /// Takes an agent's report. One whose lease does not hold is ignored, and a failure is never cached.
    pub async fn complete(&self, lease: u64, mut verdict: Result<ActionResult, Failure>) {
        let Some(key) = self.scheduler().leased(LeaseId(lease)) else { return };
        if let Ok(result) = &verdict
            && let Err(failure) = self.store.publish(&key, result).await
        {
            verdict = Err(failure);
        }
        self.scheduler().finish(LeaseId(lease), &verdict);
    }
}
