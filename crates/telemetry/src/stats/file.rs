//! The statistics file. Launchers take turns with it. Where the file system has no locks, a count
//! can be lost.

use super::counters::Stats;
use crate::{OrLog, shared_folder};
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};

use std::path::Path;
use std::time::{Duration, Instant};

/// The name carries the format's version.
const FILE: &str = "stats-v1.json";
const LOCK: &str = "stats.lock";

/// A launcher that was suspended while it held the lock must not hold up the others.
const PATIENCE: Duration = Duration::from_secs(5);

fn read(dir: &Path) -> io::Result<(Stats, usize)> {
    match fs_err::read(dir.join(FILE)) {
        Ok(contents) => match serde_json::from_slice(&contents) {
            Ok(stats) => Ok((stats, contents.len())),
            Err(error) => Err(io::Error::new(ErrorKind::InvalidData, error)),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((Stats::default(), 0)),
        Err(error) => Err(error),
    }
}

/// Waits for the lock, and returns whether it is held. It is not held where the file system has
/// none.
fn take_turn(lock: &File, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        match try_lock(lock) {
            Err(TryLockError::WouldBlock) if start.elapsed() > PATIENCE => {
                return Err(ErrorKind::WouldBlock.into());
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            other => return Ok(other.is_ok()),
        }
    }
}

pub fn load(dir: &Path) -> io::Result<Stats> {
    let lock = File::open(dir.join(LOCK)).or_log("reading the statistics without a lock");
    if let Some(lock) = &lock {
        take_turn(lock, File::try_lock_shared).or_log("reading the statistics without a lock");
    }
    Ok(read(dir)?.0)
}

pub fn reset(dir: &Path) -> io::Result<()> {
    update(dir, |stats| *stats = Stats::default())
}

pub fn add(dir: &Path, more: &Stats) -> io::Result<()> {
    update(dir, |stats| stats.add(more))
}

fn update(dir: &Path, change: impl FnOnce(&mut Stats)) -> io::Result<()> {
    let lock = shared_folder::open(dir, LOCK)?;
    let is_alone = take_turn(&lock, File::try_lock)?;
    let (mut stats, length) = match read(dir) {
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            tracing::debug!("starting the statistics afresh: {error}");
            Default::default()
        }
        loaded => loaded?,
    };
    change(&mut stats);
    let mut text = serde_json::to_vec(&stats)?;
    // Replacing a file takes a tenth of a hit's time. Blanks at the end let most changes fit into
    // the file as it is.
    if is_alone && text.len() <= length {
        text.resize(length, b' ');
        if File::options()
            .write(true)
            .open(dir.join(FILE))
            .and_then(|mut file| file.write_all(&text))
            .or_log("cannot write the statistics in place")
            .is_some()
        {
            return Ok(());
        }
    }
    text.resize(text.len().next_multiple_of(256), b' ');
    let mut file = shared_folder::temporary_file(dir)?;
    file.write_all(&text)?;
    file.persist(dir.join(FILE))?;
    Ok(())
}
