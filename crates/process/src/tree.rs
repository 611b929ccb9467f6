//! A process and all that it has started.
//!
//! Tools stay in the launcher's process group, so that they can use the terminal, and get each signal
//! that is sent to the build. The launcher therefore finds them by their parents.

use rustix::process::{Pid, Signal, getppid, kill_process};
use std::fs;
use std::time::{Duration, Instant};

/// How long a tool has to remove its temporary files before it is killed.
const GRACE: Duration = Duration::from_millis(500);

/// How often to look whether a tool is stopped.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// A line of the process's status, without its name.
fn status(process: Pid, name: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{process}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim().to_owned())
}

pub(crate) fn pid_in(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&number| number > 0)?)
}

/// A debugger's stop counts too.
pub(crate) fn is_stopped(process: Pid) -> bool {
    status(process, "State:").is_some_and(|state| state.starts_with(['T', 't']))
}

fn is_alive(process: Pid) -> bool {
    status(process, "State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub(crate) fn ancestors() -> Vec<Pid> {
    std::iter::successors(getppid(), |&child| pid_in(&status(child, "PPid:")?)).collect()
}

/// `visit` gets each process before its children are listed.
fn walk(root: Pid, visit: impl Fn(Pid)) -> Vec<Pid> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&process) = found.get(next) {
        next += 1;
        visit(process);
        let threads = fs::read_dir(format!("/proc/{process}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(children.split(' ').filter_map(pid_in));
        }
    }
    found
}

/// A process that has already gone needs no signal.
fn send(process: Pid, signal: Signal) {
    _ = kill_process(process, signal);
}

/// Blocks, so that a tool's folder is removed only after the tool has stopped writing to it.
pub(crate) fn end(root: Pid) {
    let mut living = vec![root];
    for signal in [Signal::TERM, Signal::KILL] {
        // A stopped process starts no other, which would be missed.
        living = living
            .into_iter()
            .flat_map(|top| walk(top, |process| send(process, Signal::STOP)))
            .collect();
        for signal in [signal, Signal::CONT] {
            living.iter().for_each(|&process| send(process, signal));
        }
        let start = Instant::now();
        while !living.is_empty() && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(1));
            living.retain(|&process| is_alive(process));
        }
    }
}

/// Tells whether some process of a tree stays stopped. A watched one also stops for a moment at many
/// of its calls.
pub(crate) struct Pauses {
    root: Pid,
    /// Those that were stopped at the last look, each with how often it had waited by then.
    stopped: Vec<(Pid, Option<String>)>,
}

impl Pauses {
    pub fn of(root: Pid) -> Self {
        Self {
            root,
            stopped: Vec::new(),
        }
    }

    pub fn has_lasted(&mut self) -> bool {
        let mut now = Vec::new();
        for process in walk(self.root, drop) {
            if is_stopped(process) {
                now.push((process, status(process, "voluntary_ctxt_switches:")));
            }
        }
        let before = std::mem::replace(&mut self.stopped, now);
        self.stopped.iter().any(|process| before.contains(process))
    }
}
