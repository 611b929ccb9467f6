//! Closes a file, and reports the error that dropping it would lose.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

/// A network file system may report a failed write only here, as for a full quota.
#[expect(
    unsafe_code,
    reason = "the standard library has no close that can fail"
)]
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is owned, and is not used again.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
