//! When a run began, by the clocks that file times come from.

use kfarm_telemetry::OrLog;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

const SECOND: i128 = 1_000_000_000;

/// A file's times come from a clock that may be this far behind the one that programs read.
const TICK: i128 = SECOND / 100;

/// A file that last changed before this cannot change again and keep its times.
#[derive(Clone, Copy, Debug)]
pub struct Start(i128);

fn changed(file: &Metadata) -> i128 {
    i128::from(file.ctime()) * SECOND + i128::from(file.ctime_nsec())
}

impl Start {
    /// A file server has a clock of its own, so that of the folder's file system counts too.
    pub fn now(folder: &Path) -> Self {
        let since_1970 = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let own = since_1970.as_nanos() as i128 - TICK;
        let there = tempfile::tempfile_in(folder).and_then(|file| file.metadata());
        let there = there.or_log("cannot read the clock of the working folder");
        Self(there.map_or(own, |file| changed(&file).min(own)))
    }

    pub fn is_after(self, file: &Metadata) -> bool {
        // Some file systems keep only seconds, and one only every other.
        let rounding = if file.ctime_nsec() == 0 {
            2 * SECOND
        } else {
            0
        };
        changed(file) + rounding < self.0
    }
}
