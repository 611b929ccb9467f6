//! The files that stand for slots, and who holds them.
//!
//! A launcher that is stopped, as by Ctrl-Z, keeps its locks. So each slot's file names its holder,
//! and others use a spare file for as long as that process is stopped.

use kfarm_telemetry::OrLog;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub(crate) fn open(path: &Path) -> Option<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .or_log("cannot open a slot's file")
}

/// Names this process in the file. Every id is padded to one length, and so replaces the last.
pub(crate) fn sign(file: &File) {
    file.write_all_at(format!("{:10}", std::process::id()).as_bytes(), 0)
        .or_log("cannot name a slot's holder");
}

pub(crate) fn is_locked(file: &File) -> bool {
    match file.try_lock() {
        Ok(()) => {
            // Closing is not enough while a child between fork and exec has the file too.
            file.unlock().or_log("cannot free a slot");
            false
        }
        Err(error) => matches!(error, TryLockError::WouldBlock),
    }
}

fn is_stopped(process: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    // The state follows the program's name, which may hold anything.
    status
        .rsplit_once(") ")
        .is_some_and(|(_, fields)| fields.starts_with(['T', 't']))
}

fn stopped_holder(path: &Path) -> Option<u32> {
    let process = fs::read_to_string(path).ok()?.trim().parse().ok()?;
    (is_stopped(process) && is_locked(&open(path)?)).then_some(process)
}

/// The slot's own file, or else the first of its spares that no stopped process holds.
pub(crate) fn in_use_for(slot: &Path) -> PathBuf {
    let mut path = slot.to_owned();
    while let Some(process) = stopped_holder(&path) {
        tracing::debug!("using a spare slot, since the launcher {process} is stopped");
        path.as_mut_os_string().push("+");
    }
    path
}

/// The ids of the stopped processes that hold slots in the folder.
pub fn stopped_launchers(folder: &Path) -> BTreeSet<u32> {
    let files = fs::read_dir(folder).or_log("cannot list the slots");
    files
        .into_iter()
        .flatten()
        .filter_map(|file| stopped_holder(&file.ok()?.path()))
        .collect()
}
