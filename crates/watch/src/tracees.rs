//! Turns the stops of one command's processes into events.

use crate::calls::{self, Arguments};
use crate::event::{Call, Event};
use crate::tracee::{Program, Tracee};
use rustix::process::{Pid, Signal, kill_process_group};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tracing::debug;

pub(crate) type Handler = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Gives the path that a tool is to get in place of the one that it names, if another.
pub(crate) type Redirect = Arc<dyn Fn(&Path) -> Option<PathBuf> + Send + Sync>;

/// A process that waits at a system call.
pub(crate) struct Stop {
    pub pid: libc::pid_t,
    /// The call's number, or -1 for a call of another architecture.
    pub number: libc::c_long,
    pub args: Arguments,
    /// The address of the code that makes the call.
    pub caller: u64,
}

pub(crate) struct Tracees {
    handler: Handler,
    redirect: Option<Redirect>,
    programs: HashMap<libc::pid_t, Program>,
    any_has_moved: bool,
    daemons: Vec<Pid>,
}

impl Tracees {
    pub fn new(handler: Handler, redirect: Option<Redirect>) -> Self {
        Self {
            handler,
            redirect,
            programs: HashMap::new(),
            any_has_moved: false,
            daemons: Vec::new(),
        }
    }

    pub fn report(&mut self, stop: &Stop) {
        let Err(error) = self.try_report(stop) else {
            return;
        };
        // The call will not happen if its process has died, and will fail if its address is bad.
        if !matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EFAULT)) {
            self.report_unseen("made a call that kfarm could not read", &error);
        }
    }

    pub fn report_unseen(&self, what: &'static str, cause: &io::Error) {
        debug!("a watched tool {what}: {cause}");
        (self.handler)(Event {
            call: Call::Unseen(what),
            program: None,
            by_loader: false,
        });
    }

    fn tracee(&self, stop: &Stop) -> Tracee {
        Tracee {
            pid: stop.pid,
            may_have_moved: self.any_has_moved,
        }
    }

    /// The path to put in place of the call's argument at `position`. The dynamic loader's calls
    /// stay as they are, since the tool's libraries are this machine's.
    pub fn redirected(&mut self, stop: &Stop, position: usize) -> io::Result<Option<PathBuf>> {
        let tracee = self.tracee(stop);
        let Some(redirect) = &self.redirect else {
            return Ok(None);
        };
        if program_of(&mut self.programs, tracee)?
            .loader
            .contains(&stop.caller)
        {
            return Ok(None);
        }
        let path = match position {
            0 => tracee.path(stop.args[0])?,
            _ => tracee.path_at(stop.args[0], stop.args[1])?,
        };
        Ok(redirect(&path))
    }

    fn try_report(&mut self, stop: &Stop) -> io::Result<()> {
        let tracee = self.tracee(stop);
        if stop.number == libc::SYS_setsid {
            self.daemons.extend(Pid::from_raw(stop.pid));
        }
        for call in calls::decode(tracee, stop.number, stop.args)? {
            self.any_has_moved |= call == Call::ChangeFolder;
            let program = if matches!(call, Call::Execute(..)) {
                self.programs.remove(&stop.pid);
                None
            } else {
                Some(program_of(&mut self.programs, tracee)?)
            };
            (self.handler)(Event {
                call,
                program: program.map(|program| program.path.as_path()),
                by_loader: program.is_some_and(|program| program.loader.contains(&stop.caller)),
            });
        }
        Ok(())
    }
}

fn program_of(known: &mut HashMap<libc::pid_t, Program>, tracee: Tracee) -> io::Result<&Program> {
    Ok(match known.entry(tracee.pid) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(tracee.program()?),
    })
}

/// A filter cannot be taken off, and with no watcher it fails every call that names a path. So a
/// daemon that the tool started would stay, and be of no use to anyone.
impl Drop for Tracees {
    fn drop(&mut self) {
        for daemon in &self.daemons {
            if let Err(error) = kill_process_group(*daemon, Signal::KILL) {
                debug!("the tool's daemon has already gone: {error}");
            }
        }
    }
}
