//! Shares the machine's cores among all of a user's launchers.
//!
//! A slot is a locked file named after a core, so launchers that are pinned to different cores do
//! not wait for each other, and the kernel frees the slots of one that dies.

use crate::make_tokens::{Jobserver, Token, Tokens};
use crate::slot_files::{self, open};
use kfarm_telemetry::OrLog;
use std::fs::{self, File, TryLockError};
use std::num::NonZeroUsize;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tracing::debug;

/// How often to look for a slot that another process has freed.
const POLL: Duration = Duration::from_millis(10);

/// How often to look for holders that are stopped.
const POLLS_PER_REVIEW: u32 = 20;

/// A launcher that waits signs the waiting room at each review. One that has not for this long is
/// stopped.
const SIGNATURE_LIFE: Duration = Duration::from_secs(2);

pub struct Slots {
    count: NonZeroUsize,
    /// Holds this process to `count` even where there is no folder for the files.
    own: Arc<Semaphore>,
    files: Vec<PathBuf>,
    tokens: Option<Tokens>,
    /// Only the longest waiter polls.
    turn: Mutex<()>,
    freed: Arc<Notify>,
    /// Take a slot only while no other launcher waits for one.
    pub yields: bool,
}

/// The right to run one tool.
pub struct Slot {
    /// The locked file, and the task that shows pauses in it.
    file: Option<(Arc<File>, JoinHandle<()>)>,
    freed: Arc<Notify>,
    _own: Option<OwnedSemaphorePermit>,
    _token: Option<Token>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some((file, task)) = &self.file {
            task.abort();
            // Closing is not enough while a child between fork and exec has the file too.
            file.unlock().or_log("cannot free a slot");
        }
        self.freed.notify_one();
    }
}

fn allowed_cores() -> Vec<usize> {
    let allowed =
        rustix::thread::sched_getaffinity(None).or_log("cannot tell which cores are allowed");
    (0..rustix::thread::CpuSet::MAX_CPU)
        .filter(|&core| allowed.as_ref().is_none_or(|allowed| allowed.is_set(core)))
        .collect()
}

impl Slots {
    /// The cores that affinity and the cgroup's quota leave this process.
    pub fn default_count() -> NonZeroUsize {
        std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
    }

    /// A folder on this machine that only this user can write. The cache may be shared between
    /// machines.
    pub fn default_folder() -> Option<PathBuf> {
        let user = rustix::process::geteuid().as_raw();
        let folders = ["/dev/shm", "/tmp"]
            .map(|parent| Path::new(parent).join(format!("kfarm-slots-{user}")));
        folders.into_iter().find(|folder| {
            fs::DirBuilder::new()
                .mode(0o700)
                .recursive(true)
                .create(folder)
                .or_log("cannot make the folder for slots");
            fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && found.uid() == user)
        })
    }

    pub fn new(count: NonZeroUsize, folder: Option<&Path>, jobserver: Option<Jobserver>) -> Self {
        let cores = allowed_cores();
        let mut files = Vec::new();
        if let Some(folder) = folder {
            for slot in 0..count.get() {
                files.push(folder.join(format!(
                    "{}-{}",
                    cores[slot % cores.len()],
                    slot / cores.len()
                )));
            }
        }
        Self {
            count,
            own: Arc::new(Semaphore::new(count.get())),
            files,
            tokens: jobserver.and_then(Tokens::start),
            turn: Mutex::new(()),
            freed: Arc::default(),
            yields: false,
        }
    }

    pub fn count(&self) -> NonZeroUsize {
        self.count
    }

    /// Whether this many slots are free just now.
    pub fn has_idle(&self, count: usize) -> bool {
        let free = self
            .files
            .iter()
            .filter_map(|path| open(path))
            .filter(|file| file.try_lock().is_ok() && file.unlock().is_ok());
        free.take(count).count() == count
    }

    pub async fn acquire(&self) -> Slot {
        let _turn = self.turn.lock().await;
        let own = self.own.clone().acquire_owned().await.ok();
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.acquire().await),
            None => None,
        };
        let file = self.lock_file().await.map(Arc::new);
        Slot {
            file: file.map(|file| (file.clone(), tokio::spawn(slot_files::show_pauses(file)))),
            freed: self.freed.clone(),
            _own: own,
            _token: token,
        }
    }

    /// Launchers that wait and do not yield share a lock on this file.
    fn waiting_room(&self) -> Option<File> {
        open(&self.files.first()?.with_extension("wanted"))
    }

    fn is_wanted_by_others(&self) -> bool {
        let Some(room) = self.waiting_room() else {
            return false;
        };
        let signed = room.metadata().and_then(|room| room.modified());
        slot_files::is_locked(&room)
            && signed.is_ok_and(|signed| signed.elapsed().unwrap_or_default() < SIGNATURE_LIFE)
    }

    /// Waits for a slot's file and locks it. Returns `None` where files cannot be locked at all.
    async fn lock_file(&self) -> Option<File> {
        let mut paths = self.files.clone();
        let mut place = None;
        let mut polls = 0;
        loop {
            if !(self.yields && self.is_wanted_by_others()) {
                match lock_any(&paths) {
                    Ok(file) => return Some(file),
                    Err(Unavailable::Busy) => {}
                    Err(Unavailable::NoLocks) => return None,
                }
            }
            if !self.yields && place.is_none() {
                debug!(
                    "waiting, since other launchers hold all {} slots",
                    self.count
                );
                place = self
                    .waiting_room()
                    .filter(|room| room.try_lock_shared().is_ok());
            }
            if polls % POLLS_PER_REVIEW == 0 {
                paths = Vec::from_iter(self.files.iter().map(|slot| slot_files::in_use_for(slot)));
                place.iter().for_each(slot_files::sign);
            }
            polls += 1;
            tokio::select! {
                () = self.freed.notified() => {}
                () = tokio::time::sleep(POLL) => {}
            }
        }
    }
}

enum Unavailable {
    Busy,
    NoLocks,
}

fn lock_any(paths: &[PathBuf]) -> Result<File, Unavailable> {
    let mut cause = Unavailable::NoLocks;
    for file in paths.iter().filter_map(|path| open(path)) {
        match file.try_lock() {
            Ok(()) => {
                slot_files::sign(&file);
                return Ok(file);
            }
            Err(TryLockError::WouldBlock) => cause = Unavailable::Busy,
            Err(TryLockError::Error(_)) => {}
        }
    }
    Err(cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn try_acquire(slots: &Slots) -> Option<Slot> {
        tokio::time::timeout(Duration::from_secs(1), slots.acquire())
            .await
            .ok()
    }

    #[tokio::test(start_paused = true)]
    async fn launchers_share_one_set_of_slots() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] =
            [(); 2].map(|()| Slots::new(2.try_into().unwrap(), Some(folder.path()), None));
        let held = (first.acquire().await, second.acquire().await);
        assert!(try_acquire(&first).await.is_none());
        drop(held.1);
        assert!(try_acquire(&first).await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_takes_no_slot_that_another_launcher_waits_for() {
        let folder = tempfile::tempdir().unwrap();
        let [mut batch, person] =
            [(); 2].map(|()| Slots::new(NonZeroUsize::MIN, Some(folder.path()), None));
        batch.yields = true;
        let held = batch.acquire().await;
        let mut waiting = std::pin::pin!(person.acquire());
        assert!(tokio::time::timeout(POLL * 2, &mut waiting).await.is_err());
        drop(held);
        assert!(try_acquire(&batch).await.is_none());
        drop(waiting.await);
        assert!(try_acquire(&batch).await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_does_not_yield_to_a_launcher_that_has_stopped_waiting() {
        let folder = tempfile::tempdir().unwrap();
        let mut batch = Slots::new(NonZeroUsize::MIN, Some(folder.path()), None);
        batch.yields = true;
        let room = batch.waiting_room().unwrap();
        room.lock_shared().unwrap();
        assert!(try_acquire(&batch).await.is_none());
        room.set_modified(std::time::SystemTime::now() - SIGNATURE_LIFE * 2)
            .unwrap();
        assert!(try_acquire(&batch).await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_usable_folder_the_count_still_holds() {
        let slots = Slots::new(NonZeroUsize::MIN, Some(Path::new("/dev/null")), None);
        let _held = slots.acquire().await;
        assert!(try_acquire(&slots).await.is_none());
    }
}
