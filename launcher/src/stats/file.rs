//! The statistics file. Launchers take turns to replace it, so a reader needs no lock.

use super::{Stats, Tally};
use crate::outputs;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

/// The name carries the format's version.
const FILE: &str = "stats-v1.json";
const LOCK: &str = "stats.lock";

/// A launcher that was suspended while it held the lock must not hold up the others.
const PATIENCE: Duration = Duration::from_secs(5);

pub fn load(dir: &Path) -> io::Result<Stats> {
    match fs::read(dir.join(FILE)) {
        Ok(contents) => {
            serde_json::from_slice(&contents).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Stats::default()),
        Err(error) => Err(error),
    }
}

pub fn reset(dir: &Path) -> io::Result<()> {
    update(dir, |stats| *stats = Stats::default())
}

pub(crate) fn add(dir: &Path, tally: &Tally) -> io::Result<()> {
    update(dir, |stats| stats.add(&tally.stats))
}

fn update(dir: &Path, change: impl FnOnce(&mut Stats)) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    let lock = File::options().append(true).create(true).open(dir.join(LOCK))?;
    let start = Instant::now();
    // Where the file system has no locks, a count can be lost.
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        if start.elapsed() > PATIENCE {
            return Err(ErrorKind::WouldBlock.into());
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut stats = match load(dir) {
        Err(error) if error.kind() == ErrorKind::InvalidData => Stats::default(),
        loaded => loaded?,
    };
    change(&mut stats);
    outputs::replace(&dir.join(FILE), &serde_json::to_vec(&stats)?)
}
