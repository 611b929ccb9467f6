//! The files that stand for slots, and who holds them.
//!
//! A launcher keeps its locks while it or its tool is stopped, as by Ctrl-Z, and while it waits for a
//! launcher below it. So each slot's file names its holder, and others then use a spare file.

use crate::tree::{self, Pauses, TICK};
use kfarm_telemetry::OrLog;
use rustix::process::{Pid, getpid};
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

/// This follows the holder's id while one of its tools is stopped.
const PAUSED: &str = "z";
/// The id and that mark. The claim follows them.
const SIGNATURE_BYTES: usize = 11;

pub(crate) fn open(path: &Path) -> Option<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .or_log("cannot open a slot's file")
}

/// Every signature is padded to one length, and so replaces the last.
fn write_signature(file: &File, mark: &str) {
    file.write_all_at(format!("{:10}{mark:1}", std::process::id()).as_bytes(), 0)
        .or_log("cannot name a slot's holder");
}

/// Names this process in the file, and claims memory for its tool.
pub(crate) fn sign(file: &File, mebibytes: u32) {
    write_signature(file, "");
    file.write_all_at(format!("{mebibytes:10}").as_bytes(), SIGNATURE_BYTES as u64)
        .or_log("cannot claim memory");
}

/// The mebibytes that the slot's holder has claimed.
pub(crate) fn claim_in(path: &Path) -> Option<u64> {
    let file = open(path).filter(is_locked)?;
    std::io::read_to_string(file)
        .ok()?
        .get(SIGNATURE_BYTES..)?
        .trim()
        .parse()
        .ok()
}

/// Runs for as long as this process holds the slot.
pub(crate) async fn show_pauses(file: Arc<File>) {
    let mut pauses = Pauses::of(getpid());
    loop {
        tokio::time::sleep(TICK).await;
        write_signature(&file, if pauses.has_lasted() { PAUSED } else { "" });
    }
}

fn is_locked(file: &File) -> bool {
    match file.try_lock() {
        Ok(()) => {
            // Closing is not enough while a child between fork and exec has the file too.
            file.unlock().or_log("cannot free a slot");
            false
        }
        Err(error) => matches!(error, TryLockError::WouldBlock),
    }
}

/// The holder of a slot who does not use it just now.
fn idle_holder(path: &Path) -> Option<Pid> {
    static ANCESTORS: LazyLock<Vec<Pid>> = LazyLock::new(tree::ancestors);
    let text = fs::read_to_string(path).ok()?;
    let signature = text.get(..SIGNATURE_BYTES)?;
    let holder = tree::pid_in(signature.trim().trim_end_matches(PAUSED))?;
    let is_idle =
        signature.ends_with(PAUSED) || tree::is_stopped(holder) || ANCESTORS.contains(&holder);
    (is_idle && is_locked(&open(path)?)).then_some(holder)
}

/// The slot's own file, or else the first of its spares that no idle process holds.
pub(crate) fn in_use_for(slot: &Path) -> PathBuf {
    let mut path = slot.to_owned();
    while let Some(process) = idle_holder(&path) {
        tracing::debug!(
            "using a spare slot, since the launcher {process} is stopped or waits for this one"
        );
        path.as_mut_os_string().push("+");
    }
    path
}

/// The ids of the stopped processes that hold slots in the folder.
pub fn stopped_launchers(folder: &Path) -> BTreeSet<i32> {
    let files = fs::read_dir(folder).or_log("cannot list the slots");
    files
        .into_iter()
        .flatten()
        .filter_map(|file| idle_holder(&file.ok()?.path()))
        .map(Pid::as_raw_pid)
        .collect()
}
