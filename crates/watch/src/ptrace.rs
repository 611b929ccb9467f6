//! Follows a command's processes as a debugger does. This works on Linux 4.18.

#![expect(unsafe_code, reason = "ptrace has no safe wrapper")]

use crate::detour::Detour;
use crate::event::{Answer, Call};
use crate::method::{Method, Stops};
use crate::registers::Registers;
use crate::tracees::Tracees;
use libc::*;
use parking_lot::Mutex;
use rustix::process::Pid;
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::OnceLock;

const OPTIONS: c_int = PTRACE_O_TRACEFORK
    | PTRACE_O_TRACEVFORK
    | PTRACE_O_TRACECLONE
    | PTRACE_O_TRACEEXEC
    | PTRACE_O_TRACESYSGOOD;

/// With no watcher, a filter fails every call that names a path. So its processes end with the watcher.
const FOR_A_FILTER: c_int = PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL;

/// The signal of the stops that `PTRACE_SYSCALL` asks for.
const AT_A_CALL: c_int = SIGTRAP | 0x80;

/// Only this thread's tracees, and not the children of the process's other threads.
const OWN_TRACEES: c_int = __WALL | __WNOTHREAD;

/// What is left to do when a call has ended.
enum Sequel {
    Restore(Detour),
    Follow(PathBuf),
}

pub(crate) struct Tracer {
    stops: Stops,
    child: pid_t,
    has_child: bool,
    /// How many of the child's descendants are traced.
    descendants: isize,
    /// The processes that may have a followed file open. They stop at every call.
    writers: HashSet<pid_t>,
    sequels: HashMap<pid_t, Sequel>,
}

/// Runs in the child, between fork and exec.
pub(crate) fn enter(mut socket: &UnixStream) -> io::Result<()> {
    socket.write_all(&std::process::id().to_ne_bytes())?;
    let mut is_attached = [0];
    socket.read_exact(&mut is_attached)?;
    if is_attached == [0] {
        return Err(io::Error::from_raw_os_error(EPERM));
    }
    Ok(())
}

impl Tracer {
    pub fn attach(
        mut socket: &UnixStream,
        stops: Stops,
        known_child: &OnceLock<Pid>,
    ) -> io::Result<Self> {
        let mut child = [0; 4];
        socket.read_exact(&mut child)?;
        let child = pid_t::from_ne_bytes(child);
        _ = Pid::from_raw(child).map(|child| known_child.set(child));
        let options = match stops {
            Stops::Filtered(_) => OPTIONS | FOR_A_FILTER,
            _ => OPTIONS,
        };
        let attached = request(PTRACE_SEIZE, child, options);
        socket.write_all(&[attached.is_ok().into()])?;
        attached.map(|()| Self {
            stops,
            child,
            has_child: true,
            descendants: 0,
            writers: HashSet::new(),
            sequels: HashMap::new(),
        })
    }

    /// Follows the child and its descendants until the child has ended or was let go. It is left for
    /// its owner to reap.
    pub fn serve(&mut self, tracees: &Mutex<Tracees>) -> io::Result<()> {
        let lock = || tracees.lock();
        while self.has_child {
            let change = match wait(P_ALL, 0, WEXITED | WSTOPPED | WNOWAIT) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // The child could not start its program, and was reaped.
                Err(error) if error.raw_os_error() == Some(ECHILD) => return Ok(()),
                other => other?,
            };
            // SAFETY: `waitid` fills in these fields.
            let (pid, status) = unsafe { (change.si_pid(), change.si_status()) };
            let handled = if change.si_code == CLD_TRAPPED || change.si_code == CLD_STOPPED {
                self.resume(pid, status, &mut lock())
            } else {
                self.forget(pid);
                lock().has_seen_a_kill |= change.si_code == CLD_KILLED && status == SIGKILL;
                // A tracee's real parent hears of its end only after the tracer has.
                match pid == self.child {
                    true => Ok(()),
                    false => wait(P_PID, pid, WEXITED | WNOHANG).map(drop),
                }
            };
            match handled {
                // The process was killed while it waited.
                Err(error) if error.raw_os_error() == Some(ESRCH) => {}
                other => other?,
            }
        }
        if self.descendants > 0 {
            lock().tell(Call::Unseen("left a process running"));
        }
        Ok(())
    }

    fn forget(&mut self, pid: pid_t) {
        self.writers.remove(&pid);
        self.sequels.remove(&pid);
        if pid == self.child {
            self.has_child = false;
        } else {
            self.descendants -= 1;
        }
    }

    fn resume(&mut self, pid: pid_t, status: c_int, tracees: &mut Tracees) -> io::Result<()> {
        let mut signal = 0;
        match (status >> 8, status & 0xff) {
            (0, AT_A_CALL) => self.at_a_call(pid, tracees)?,
            (0, sent) => {
                signal = sent;
                if self.stops == Stops::Filtered(Method::Notify) {
                    Registers::of(pid)?.repeat_interrupted_call()?;
                }
            }
            (PTRACE_EVENT_SECCOMP, _) => self.before_a_call(Registers::of(pid)?, tracees)?,
            (PTRACE_EVENT_FORK | PTRACE_EVENT_VFORK | PTRACE_EVENT_CLONE, _) => {
                self.descendants += 1
            }
            (PTRACE_EVENT_EXEC, _) if pid != self.child && tracees.skip(pid) => {}
            (PTRACE_EVENT_EXEC, _) if tracees.hand_over(pid) => {
                self.forget(pid);
                return request(PTRACE_DETACH, pid, 0);
            }
            // A new process has its parent's open files.
            (PTRACE_EVENT_STOP, SIGTRAP) if tracees.is_writer(pid) => {
                self.writers.insert(pid);
            }
            (PTRACE_EVENT_STOP, stop) if stop != SIGTRAP => return request(PTRACE_LISTEN, pid, 0),
            _ => {}
        }
        let steps = self.stops == Stops::EveryCall
            || self.writers.contains(&pid)
            || self.sequels.contains_key(&pid);
        let kind = if steps { PTRACE_SYSCALL } else { PTRACE_CONT };
        request(kind, pid, signal)
    }

    fn at_a_call(&mut self, pid: pid_t, tracees: &mut Tracees) -> io::Result<()> {
        let registers = Registers::of(pid)?;
        let stop = registers.stop();
        let Some(result) = registers.result() else {
            tracees.report_write(&stop);
            if self.stops == Stops::EveryCall {
                tracees.report_input(&stop);
                self.before_a_call(registers, tracees)?;
            }
            return Ok(());
        };
        match self.sequels.remove(&pid) {
            Some(Sequel::Restore(detour)) => detour.end(registers, tracees.tracee(pid))?,
            Some(Sequel::Follow(path)) if result >= 0 => {
                tracees.follow(pid, result as u64, path);
                self.writers.insert(pid);
            }
            None if stop.number == SYS_close
                && self.stops != Stops::EveryCall
                && !tracees.is_writer(pid) =>
            {
                self.writers.remove(&pid);
            }
            _ => {}
        }
        Ok(())
    }

    fn before_a_call(&mut self, registers: Registers, tracees: &mut Tracees) -> io::Result<()> {
        let stop = registers.stop();
        let sequel = match tracees.report(&stop) {
            Answer::Follow(path) => Some(Sequel::Follow(path)),
            answer => Detour::begin(registers, answer, tracees)?.map(Sequel::Restore),
        };
        self.sequels.extend(sequel.map(|sequel| (stop.pid, sequel)));
        Ok(())
    }
}

/// Makes a request whose data is a number.
fn request(kind: c_uint, pid: pid_t, data: c_int) -> io::Result<()> {
    // SAFETY: these requests take no pointer.
    match unsafe {
        syscall(
            SYS_ptrace,
            kind as c_long,
            pid as c_long,
            0 as c_long,
            data as c_long,
        )
    } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn wait(kind: idtype_t, pid: pid_t, options: c_int) -> io::Result<siginfo_t> {
    // SAFETY: the structure holds only numbers and pointers that are never followed.
    let mut change: siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the call writes one `siginfo_t`.
    match unsafe { waitid(kind, pid as id_t, &raw mut change, options | OWN_TRACEES) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(change),
    }
}
