//! Carries a queue's announcements to the requests and the dispatcher of one coordinator.

use super::contract::{Key, Verdict};
use kfarm_telemetry::OrLog;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

type Waiters = HashMap<Key, Vec<UnboundedSender<(Key, Verdict)>>>;

/// The link between a queue and its coordinator. It is made first, and given to both.
#[derive(Clone, Default)]
pub struct Listener {
    waiters: Arc<Mutex<Waiters>>,
    woken: Arc<Notify>,
}

/// Receives the verdicts on some jobs, until it is dropped.
pub(crate) struct Subscription {
    pub verdicts: UnboundedReceiver<(Key, Verdict)>,
    keys: Vec<Key>,
    listener: Listener,
}

impl Listener {
    /// A job may now be there for an agent that has room.
    pub(crate) fn wake(&self) {
        self.woken.notify_one();
    }

    pub(crate) async fn woken(&self) {
        self.woken.notified().await;
    }

    pub(crate) fn ended(&self, key: &Key, verdict: &Verdict) {
        for waiter in self.waiters.lock().remove(key).into_iter().flatten() {
            waiter
                .send((key.clone(), verdict.clone()))
                .or_log("a request no longer waits for its job");
        }
    }

    pub(crate) fn subscribe(&self, keys: Vec<Key>) -> Subscription {
        let (sender, verdicts) = unbounded_channel();
        let mut waiters = self.waiters.lock();
        for key in keys.iter() {
            waiters.entry(key.clone()).or_default().push(sender.clone());
        }
        Subscription {
            verdicts,
            keys,
            listener: self.clone(),
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.verdicts.close();
        let mut waiters = self.listener.waiters.lock();
        for key in &self.keys {
            if let Some(senders) = waiters.get_mut(key) {
                senders.retain(|sender| !sender.is_closed());
                if senders.is_empty() {
                    waiters.remove(key);
                }
            }
        }
    }
}
