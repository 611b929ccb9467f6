//! Asks the kernel whether any process has a file open to write it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

/// The C library names this only for `_GNU_SOURCE`.
const F_SETSIG: libc::c_int = 10;

/// The answer is no wherever the kernel cannot tell, as on NFS.
#[expect(unsafe_code, reason = "leases have no safe wrapper")]
pub fn has_no_writer(path: &Path) -> bool {
    // A writer that comes while the lease is held sends a signal, which must be one that is ignored.
    // SAFETY: these requests take numbers. Closing the file ends the lease.
    File::open(path).is_ok_and(|file| unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    })
}
