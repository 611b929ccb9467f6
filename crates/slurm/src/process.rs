//! A child that is asked to end when it is dropped.

use kfarm_telemetry::OrLog;
use rustix::process::{Pid, Signal, kill_process};
use std::time::{Duration, Instant};
use tokio::process::Child;

const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Supervised(pub Child);

impl Supervised {
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) else {
                return;
            };
            kill_process(pid, signal).or_log("cannot signal a child");
            let start = Instant::now();
            while !self.has_ended() && start.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}
