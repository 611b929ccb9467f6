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

    /// Sends the signal, and gives the child a while to end.
    fn end_with(&mut self, signal: Signal) {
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

impl Drop for Supervised {
    fn drop(&mut self) {
        self.end_with(Signal::TERM);
        self.end_with(Signal::KILL);
    }
}

/// The srun that runs a farm's agents. On SIGTERM it would kill them, and they would leave their
/// temporary folders on the nodes. It passes SIGUSR1 on, and they exit.
pub(crate) struct AgentStep(pub Supervised);

impl Drop for AgentStep {
    fn drop(&mut self) {
        self.0.end_with(Signal::USR1);
    }
}
