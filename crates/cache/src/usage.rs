//! Counts what is written to a cache, so that it is measured only when it may be full.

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

impl Growth {
    pub fn note_write(&mut self, size: u64, result: &io::Result<()>) {
        match result.as_ref().map_err(io::Error::kind) {
            Ok(()) => self.written = self.written + Amount::of_file(size),
            Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => self.ran_out = true,
            Err(_) => {}
        }
    }
}
