//! The queue: longest job first, equal jobs joined, and a result accepted only under its lease.

use kfarm_proto::{Action, ActionResult, Digest, Failure, Job, Origin};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use tokio::sync::oneshot;

pub(crate) type Verdict = Result<ActionResult, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LeaseId(pub u64);

struct Entry {
    action: Action,
    key: Digest,
    waiters: Vec<oneshot::Sender<Verdict>>,
    leased: bool,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    entries: HashMap<LeaseId, Entry>,
    by_key: HashMap<Digest, LeaseId>,
    queue: BinaryHeap<(u64, Reverse<LeaseId>)>,
    submitted: u64,
}

impl Scheduler {
    /// Queues the action unless an equal one is under way. Dropping the receiver withdraws the request.
    pub fn submit(&mut self, action: Action, weight: u64) -> (oneshot::Receiver<Verdict>, Origin) {
        let (waiter, receiver) = oneshot::channel();
        let key = action.digest();
        if let Some(entry) = self.by_key.get(&key).and_then(|id| self.entries.get_mut(id)) {
            entry.waiters.push(waiter);
            return (receiver, Origin::Joined);
        }
        self.submitted += 1;
        let id = LeaseId(self.submitted);
        self.by_key.insert(key.clone(), id);
        self.entries.insert(id, Entry { action, key, waiters: vec![waiter], leased: false });
        self.queue.push((weight, Reverse(id)));
        (receiver, Origin::Executed)
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The longest job that somebody still waits for.
    pub fn lease(&mut self) -> Option<Job> {
        loop {
            let (_, Reverse(id)) = self.queue.pop()?;
            match self.entries.get_mut(&id) {
                Some(entry) if entry.waiters.iter().any(|waiter| !waiter.is_closed()) => {
                    entry.leased = true;
                    return Some(Job { lease: id.0, action: Some(entry.action.clone()) });
                }
                _ => drop(self.remove(id)),
            }
        }
    }

    /// The key of the action that is out under this lease.
    pub fn leased(&self, id: LeaseId) -> Option<Digest> {
        self.entries.get(&id).filter(|entry| entry.leased).map(|entry| entry.key.clone())
    }

    pub fn finish(&mut self, id: LeaseId, verdict: &Verdict) {
        for waiter in self.remove(id).into_iter().flat_map(|entry| entry.waiters) {
            // A waiter that has gone needs no answer.
            let _ = waiter.send(verdict.clone());
        }
    }

    fn remove(&mut self, id: LeaseId) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        self.by_key.remove(&entry.key);
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action(format: u32) -> Action {
        Action { format, ..Action::default() }
    }

    fn drain(scheduler: &mut Scheduler) -> Vec<u32> {
        std::iter::from_fn(|| scheduler.lease()).map(|job| job.action.unwrap().format).collect()
    }

    #[test]
    fn the_longest_job_goes_first_and_ties_keep_their_order() {
        let mut scheduler = Scheduler::default();
        let _waiting = [(1, 5), (2, 9), (3, 5)].map(|(name, weight)| scheduler.submit(action(name), weight));
        assert_eq!(drain(&mut scheduler), [2, 1, 3]);
    }

    #[test]
    fn equal_actions_run_once_and_all_get_the_result() {
        let mut scheduler = Scheduler::default();
        let (mut first, _) = scheduler.submit(action(1), 0);
        let job = scheduler.lease().unwrap();
        let (mut second, origin) = scheduler.submit(action(1), 0);
        assert_eq!((origin, scheduler.lease()), (Origin::Joined, None));
        let verdict = Ok(ActionResult { millis: 7, ..ActionResult::default() });
        scheduler.finish(LeaseId(job.lease), &verdict);
        assert_eq!([first.try_recv().unwrap(), second.try_recv().unwrap()], [verdict.clone(), verdict]);
    }

    #[test]
    fn a_job_is_dropped_only_when_its_last_waiter_has_gone() {
        let mut scheduler = Scheduler::default();
        drop(scheduler.submit(action(1), 0));
        drop(scheduler.submit(action(2), 0));
        let _waiting = scheduler.submit(action(2), 0);
        assert_eq!(drain(&mut scheduler), [2]);
    }

    #[test]
    fn a_lease_holds_only_from_its_grant_to_its_result() {
        let mut scheduler = Scheduler::default();
        let _waiting = scheduler.submit(action(1), 0);
        assert_eq!(scheduler.leased(LeaseId(1)), None);
        let lease = LeaseId(scheduler.lease().unwrap().lease);
        assert_eq!(scheduler.leased(lease), Some(action(1).digest()));
        scheduler.finish(lease, &Err(Failure::invalid("no")));
        assert_eq!(scheduler.leased(lease), None);
    }
}
