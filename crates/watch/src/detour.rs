//! Makes one system call use another path than the one that the process named.
//!
//! This gives a tool another view of the file system without a mount or a namespace, which many
//! clusters and containers forbid.

use crate::calls;
use crate::event::Answer;
use crate::registers::Registers;
use crate::tracee::Tracee;
use crate::tracees::Tracees;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;

/// A call whose path was replaced. The process expects the argument's register to keep its value.
pub(crate) struct Detour {
    position: usize,
    argument: u64,
}

/// Writes the path into the free part of the process's stack, and returns its address.
fn put_on_stack(path: PathBuf, tracee: Tracee, stack_pointer: u64) -> io::Result<u64> {
    let text = CString::new(path.into_os_string().into_vec())?.into_bytes_with_nul();
    let address = stack_pointer - RED_ZONE - text.len() as u64;
    tracee.write(address, &text).map(|()| address)
}

impl Detour {
    /// Returns `None` for a call that goes on as it is.
    pub fn begin(
        registers: Registers,
        answer: Answer,
        tracees: &mut Tracees,
    ) -> io::Result<Option<Self>> {
        let stop = registers.stop();
        let Some(position) = calls::path_argument(stop.number) else {
            return Ok(None);
        };
        let path = match answer {
            // Nothing is at the empty path.
            Answer::Missing => Some(Ok(PathBuf::new())),
            _ => tracees.redirected(&stop, position).transpose(),
        };
        let Some(path) = path else {
            return Ok(None);
        };
        let tracee = tracees.tracee(stop.pid);
        let address = path
            .and_then(|path| put_on_stack(path, tracee, registers.stack_pointer()))
            .unwrap_or_else(|error| {
                tracees.report_unseen("made a call that kfarm could not redirect", &error);
                // The call then fails, and reaches none of this machine's files.
                0
            });
        registers.set_arguments(&[(position, address)])?;
        Ok(Some(Self {
            position,
            argument: stop.args[position],
        }))
    }

    /// Call this when the call has ended.
    pub fn end(self, registers: Registers) -> io::Result<()> {
        registers.set_arguments(&[(self.position, self.argument)])
    }
}
