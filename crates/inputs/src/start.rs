//! When a run began, by the clocks that file times come from.

use kfarm_telemetry::OrLog;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

const SECOND: i128 = 1_000_000_000;

/// A file's times come from a clock that may be this far behind the one that programs read.
const TICK: i128 = SECOND / 100;

#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// A file that last changed before this cannot change again and keep its times.
    settled: i128,
    /// No file that has a later change time was changed before the start.
    latest: i128,
}

fn changed(file: &Metadata) -> i128 {
    i128::from(file.ctime()) * SECOND + i128::from(file.ctime_nsec())
}

impl Start {
    /// A file server has a clock of its own, so that of the folder's file system counts too.
    pub fn now(folder: &Path) -> Self {
        let since_1970 = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let own = since_1970.as_nanos() as i128;
        let there = tempfile::tempfile_in(folder).and_then(|file| file.metadata());
        let there = there.or_log("cannot read the clock of the working folder");
        let latest = there.map_or(own, |file| changed(&file));
        Self {
            settled: latest.min(own - TICK),
            latest,
        }
    }

    /// Counts a change in the very tick of the start as a later one.
    pub(crate) fn at_the_earliest(self) -> Self {
        Self {
            latest: self.settled - 1,
            ..self
        }
    }

    pub(crate) fn is_before(self, file: &Metadata) -> bool {
        self.latest < changed(file)
    }

    /// A new entry changes both times of a folder, and a move only its change time.
    pub(crate) fn is_before_move_of(self, folder: &Metadata) -> bool {
        let modified = i128::from(folder.mtime()) * SECOND + i128::from(folder.mtime_nsec());
        self.is_before(folder) && (changed(folder) - modified).abs() > TICK / 10
    }

    /// A file that last changed before this second is one that `is_after` holds for.
    pub(crate) fn old_before(self) -> i64 {
        (self.settled / SECOND) as i64 - 2
    }

    pub fn is_after(self, file: &Metadata) -> bool {
        // Some file systems keep only seconds, and one only every other.
        let rounding = if file.ctime_nsec() == 0 {
            2 * SECOND
        } else {
            0
        };
        changed(file) + rounding < self.settled
    }
}
