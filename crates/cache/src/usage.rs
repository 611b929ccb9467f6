//! Counts what is written to a cache, so that it is measured only when it may be full.

use parking_lot::{Mutex, MutexGuard};
use std::io::{self, ErrorKind};
use std::ops::{Add, Sub};

/// A file takes at least this much of a disk.
const BLOCK: u64 = 4096;

/// What a cache holds, or may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub bytes: u64,
    pub files: u64,
}

impl Amount {
    pub const UNLIMITED: Self = Self {
        bytes: u64::MAX,
        files: u64::MAX,
    };

    pub(crate) fn of_file(size: u64) -> Self {
        Self {
            bytes: size.max(1).next_multiple_of(BLOCK),
            files: 1,
        }
    }

    pub(crate) fn exceeds(self, limit: Self) -> bool {
        self.bytes > limit.bytes || self.files > limit.files
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            bytes: self.bytes + more.bytes,
            files: self.files + more.files,
        }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(less.bytes),
            files: self.files.saturating_sub(less.files),
        }
    }
}

/// What has happened to a cache since it was last measured.
#[derive(Clone, Copy, Default)]
pub(crate) struct Growth {
    pub written: Amount,
    /// A write found the disk or a quota full.
    pub ran_out: bool,
}

#[derive(Default)]
pub(crate) struct Usage(Mutex<Growth>);

impl Usage {
    pub fn growth(&self) -> MutexGuard<'_, Growth> {
        self.0.lock()
    }

    pub fn note_write(&self, size: u64, result: &io::Result<()>) {
        let mut growth = self.growth();
        match result.as_ref().map_err(io::Error::kind) {
            Ok(()) => growth.written = growth.written + Amount::of_file(size),
            Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => growth.ran_out = true,
            Err(_) => {}
        }
    }
}
