//! Asks the queue about the jobs of many waiting requests in one call. A build on a large farm has thousands of those.

use crate::health::Health;
use crate::queue::{Key, Queue, Standing};
use kfarm_proto::Failure;
use parking_lot::Mutex;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};

const PAUSE: Duration = Duration::from_millis(10);

type Answer = Result<Vec<Standing>, Failure>;

#[derive(Default)]
pub(crate) struct Watches {
    questions: Mutex<Vec<(Vec<Key>, oneshot::Sender<Answer>)>>,
    asked: Notify,
}

impl Watches {
    /// As `Queue::watch`.
    pub async fn ask(&self, keys: Vec<Key>) -> Answer {
        let (sender, answer) = oneshot::channel();
        self.questions.lock().push((keys, sender));
        self.asked.notify_one();
        answer.await.map_err(Failure::environment)?
    }

    /// Never returns.
    pub async fn answer(&self, queue: &dyn Queue, health: &Health) {
        loop {
            self.asked.notified().await;
            let questions = std::mem::take(&mut *self.questions.lock());
            let keys = Vec::from_iter(questions.iter().flat_map(|(keys, _)| keys).cloned());
            let mut all = health
                .note(queue.watch(&keys).await)
                .map(Vec::into_iter)
                .map_err(Failure::from);
            for (keys, sender) in questions {
                let own = all.as_mut().map(|all| all.take(keys.len()).collect());
                // A request that has ended needs no answer.
                drop(sender.send(own.map_err(|failure| failure.clone())));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}
