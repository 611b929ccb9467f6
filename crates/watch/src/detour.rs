//! Makes one system call use another path than the one that the process named.
//!
//! This gives a tool another view of the file system without a mount or a namespace, which many
//! clusters and containers forbid.

use crate::calls;
use crate::registers::Registers;
use crate::tracees::Tracees;
use libc::pid_t;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;

/// A call whose path was replaced. The process expects the argument's register to keep its value.
pub(crate) struct Detour {
    position: usize,
    argument: u64,
}

/// Writes the path into the free part of the process's stack, and returns its address. A write
/// through this file makes the stack grow, as the process's own would.
fn put_on_stack(path: PathBuf, pid: pid_t, stack_pointer: u64) -> io::Result<u64> {
    let text = CString::new(path.into_os_string().into_vec())?.into_bytes_with_nul();
    let address = stack_pointer - RED_ZONE - text.len() as u64;
    let memory = File::options()
        .write(true)
        .open(format!("/proc/{pid}/mem"))?;
    memory.write_all_at(&text, address).map(|()| address)
}

impl Detour {
    /// Returns `None` for a call that goes on as it is.
    pub fn begin(registers: Registers, tracees: &mut Tracees) -> io::Result<Option<Self>> {
        let stop = registers.stop();
        let Some(position) = calls::path_argument(stop.number) else {
            return Ok(None);
        };
        let Some(path) = tracees.redirected(&stop, position).transpose() else {
            return Ok(None);
        };
        let address = path
            .and_then(|path| put_on_stack(path, stop.pid, registers.stack_pointer()))
            .unwrap_or_else(|error| {
                tracees.report_unseen("made a call that kfarm could not redirect", &error);
                // The call then fails, and reaches none of this machine's files.
                0
            });
        registers.set_argument(position, address)?;
        Ok(Some(Self {
            position,
            argument: stop.args[position],
        }))
    }

    /// Call this when the call has ended.
    pub fn end(self, pid: pid_t) -> io::Result<()> {
        Registers::of(pid)?.set_argument(self.position, self.argument)
    }
}
