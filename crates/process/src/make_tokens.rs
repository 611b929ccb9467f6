//! Takes a token from make's jobserver for each tool beyond the first, so that `make -jN` means N
//! tools.

use kfarm_telemetry::OrLog;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

pub struct Jobserver(jobserver::Client);

impl Jobserver {
    /// Call this before opening any file: make may name descriptors that it did not pass on.
    #[expect(
        unsafe_code,
        reason = "the jobserver is a pair of inherited descriptors"
    )]
    pub fn inherited() -> Option<Self> {
        // SAFETY: the descriptors are checked to be open pipes, and nothing else in this process
        // uses them.
        unsafe { jobserver::Client::from_env_ext(true) }
            .client
            .ok()
            .map(Self)
    }
}

/// The right to run one of make's jobs. It goes back to make when it is dropped.
pub(crate) struct Token {
    _own: Option<OwnedSemaphorePermit>,
    _borrowed: Option<jobserver::Acquired>,
}

pub(crate) struct Tokens {
    /// The token that make took to start this process.
    own: Arc<Semaphore>,
    helper: jobserver::HelperThread,
    /// Set while the helper has a request. A token that nobody waits for any more goes straight
    /// back.
    waiter: Arc<Mutex<Option<oneshot::Sender<jobserver::Acquired>>>>,
}

impl Tokens {
    pub fn start(jobserver: Jobserver) -> Option<Self> {
        let waiter: Arc<Mutex<Option<oneshot::Sender<_>>>> = Arc::default();
        let shared = waiter.clone();
        let deliver = move |token: std::io::Result<_>| {
            if let (Some(waiter), Ok(token)) = (shared.lock().take(), token) {
                drop(waiter.send(token));
            }
        };
        Some(Self {
            own: Arc::new(Semaphore::new(1)),
            helper: jobserver
                .0
                .into_helper_thread(deliver)
                .or_log("cannot use make's jobserver")?,
            waiter,
        })
    }

    /// Takes one caller at a time.
    pub async fn acquire(&self) -> Token {
        let borrow = async {
            let (sender, receiver) = oneshot::channel();
            if self.waiter.lock().replace(sender).is_none() {
                self.helper.request_token();
            }
            receiver.await
        };
        tokio::select! {
            biased;
            own = self.own.clone().acquire_owned() => Token { _own: own.ok(), _borrowed: None },
            Ok(borrowed) = borrow => Token { _own: None, _borrowed: Some(borrowed) },
        }
    }
}
