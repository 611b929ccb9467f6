//! Counts what is written to a cache, so that it is measured only when it may be full.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// A file takes at least this much of a disk.
const BLOCK: u64 = 4096;

/// What has happened to a cache since it was last measured.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) written: AtomicU64,
    pub(crate) ran_out: AtomicBool,
}

pub(crate) fn footprint(size: u64) -> u64 {
    size.max(1).next_multiple_of(BLOCK)
}

impl Usage {
    pub fn note_write(&self, size: u64, result: &io::Result<()>) {
        match result.as_ref().map_err(io::Error::kind) {
            Ok(()) => {
                self.written.fetch_add(footprint(size), Relaxed);
            }
            Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                self.ran_out.store(true, Relaxed)
            }
            Err(_) => {}
        }
    }
}
