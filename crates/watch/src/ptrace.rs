//! Watches as a debugger does, but stops only where the filter says. This works on Linux 4.18.

#![expect(unsafe_code, reason = "ptrace has no safe wrapper")]

use crate::detour::Detour;
use crate::filter::Filter;
use crate::registers::Registers;
use crate::tracees::Tracees;
use libc::*;
use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

const OPTIONS: c_int = PTRACE_O_TRACESECCOMP
    | PTRACE_O_TRACEFORK
    | PTRACE_O_TRACEVFORK
    | PTRACE_O_TRACECLONE
    | PTRACE_O_TRACESYSGOOD;

/// The signal of the stop that `PTRACE_SYSCALL` asks for.
const AFTER_A_CALL: c_int = SIGTRAP | 0x80;

/// Only this thread's tracees, and not the children of the process's other threads.
const OWN_TRACEES: c_int = __WALL | __WNOTHREAD;

/// Runs in the child, between fork and exec.
pub(crate) fn enter(filter: &Filter, mut socket: &UnixStream) -> io::Result<()> {
    socket.write_all(&std::process::id().to_ne_bytes())?;
    let mut is_attached = [0];
    socket.read_exact(&mut is_attached)?;
    if is_attached == [0] {
        return Err(io::Error::from_raw_os_error(EPERM));
    }
    filter.install(0).map(drop)
}

/// Follows the child and its descendants until the child has ended. It is left for its owner to
/// reap.
pub(crate) fn serve(mut socket: &UnixStream, tracees: &mut Tracees) -> io::Result<()> {
    let mut child = [0; 4];
    socket.read_exact(&mut child)?;
    let child = pid_t::from_ne_bytes(child);
    let attached = request(PTRACE_SEIZE, child, OPTIONS);
    socket.write_all(&[attached.is_ok().into()])?;
    attached?;

    let mut detours = HashMap::new();
    loop {
        let change = match wait(P_ALL, 0, WEXITED | WSTOPPED | WNOWAIT) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            // The owner has reaped the child.
            Err(error) if error.raw_os_error() == Some(ECHILD) => return Ok(()),
            other => other?,
        };
        // SAFETY: `waitid` fills in these fields.
        let (pid, status) = unsafe { (change.si_pid(), change.si_status()) };
        let handled = if change.si_code == CLD_TRAPPED || change.si_code == CLD_STOPPED {
            resume(pid, status, tracees, &mut detours)
        } else if pid == child {
            return Ok(());
        } else {
            // A tracee's real parent hears of its end only after the tracer has.
            wait(P_PID, pid, WEXITED | WNOHANG).map(drop)
        };
        match handled {
            // The process was killed while it waited.
            Err(error) if error.raw_os_error() == Some(ESRCH) => {}
            other => other?,
        }
    }
}

fn resume(
    pid: pid_t,
    status: c_int,
    tracees: &mut Tracees,
    detours: &mut HashMap<pid_t, Detour>,
) -> io::Result<()> {
    let signal = status & 0xff;
    match status >> 8 {
        0 if signal == AFTER_A_CALL => {
            if let Some(detour) = detours.remove(&pid) {
                detour.end(pid)?;
            }
        }
        0 => return request(PTRACE_CONT, pid, signal),
        PTRACE_EVENT_SECCOMP => {
            let registers = Registers::of(pid)?;
            tracees.report(&registers.stop());
            if let Some(detour) = Detour::begin(registers, tracees)? {
                detours.insert(pid, detour);
                return request(PTRACE_SYSCALL, pid, 0);
            }
        }
        PTRACE_EVENT_STOP if signal != SIGTRAP => return request(PTRACE_LISTEN, pid, 0),
        _ => {}
    }
    request(PTRACE_CONT, pid, 0)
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
