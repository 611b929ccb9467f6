//! Shares the machine's cores and its memory among all of a user's launchers.
//!
//! A slot is a locked file named after a core, so launchers that are pinned to different cores do
//! not wait for each other, and the kernel frees the slots of one that dies.

use crate::make_tokens::{Jobserver, Token, Tokens};
use crate::memory::{self, installed_memory};
use crate::slot_files::{self, open};
use crate::waiting_line::WaitingLine;
use kfarm_proto::Cost;
use kfarm_telemetry::OrLog;
use std::fs::{self, File, TryLockError};
use std::num::NonZeroUsize;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::debug;

/// How often the first in line looks for a slot. A launcher that is killed does not wake it.
const POLL: Duration = Duration::from_millis(20);
/// How often the others wake, and all look for launchers that are stopped.
const REVIEW: Duration = Duration::from_millis(400);
const MIB: u64 = 1 << 20;

pub struct Slots {
    count: NonZeroUsize,
    /// These two hold this process to its bounds even where there is no folder for the files. The second has the
    /// mebibytes that there are and those that are free. It is made on first use, since a hit needs none.
    own: Arc<Semaphore>,
    own_memory: OnceLock<(u32, Arc<Semaphore>)>,
    files: Vec<PathBuf>,
    tokens: Option<Tokens>,
    /// A launcher has one place in the line, however many tools it has to run.
    turn: Mutex<()>,
    /// Take a slot only while no other launcher waits for one.
    pub yields: bool,
    /// The bytes that all tools may use together, if not all that are installed.
    pub memory: Option<u64>,
}

/// The right to run one tool.
pub struct Slot {
    /// The locked file, the task that shows pauses in it, and those who wait for it.
    file: Option<(Arc<File>, JoinHandle<()>, WaitingLine)>,
    _own: [Option<OwnedSemaphorePermit>; 2],
    _token: Option<Token>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some((file, task, line)) = &self.file {
            task.abort();
            // Closing is not enough while a child between fork and exec has the file too.
            file.unlock().or_log("cannot free a slot");
            line.advance();
        }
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
            own_memory: OnceLock::new(),
            yields: false,
            memory: None,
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

    fn own_memory(&self) -> &(u32, Arc<Semaphore>) {
        self.own_memory.get_or_init(|| {
            let mebibytes = (self.memory.unwrap_or_else(installed_memory) / MIB).clamp(1, 1 << 28);
            (
                mebibytes as u32,
                Arc::new(Semaphore::new(mebibytes as usize)),
            )
        })
    }

    /// The bytes that all tools may use together.
    pub fn total_memory(&self) -> u64 {
        u64::from(self.own_memory().0) * MIB
    }

    /// Waits for a core, and for the memory that the tool is likely to need. One that needs more than there is runs alone.
    pub async fn acquire(&self, cost: Cost) -> Slot {
        let _turn = self.turn.lock().await;
        let (total, free) = self.own_memory();
        let needed = (cost.memory.max(Cost::SMALL.memory) / MIB).min((*total).into()) as u32;
        let own = [
            self.own.clone().acquire_owned().await.ok(),
            free.clone().acquire_many_owned(needed).await.ok(),
        ];
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.acquire().await),
            None => None,
        };
        let mut file = None;
        if let Some(line) = self.line()
            && let Some(locked) = self.wait_in(&line, cost.time(), needed).await.map(Arc::new)
        {
            file = Some((
                locked.clone(),
                tokio::spawn(slot_files::show_pauses(locked)),
                line,
            ));
        }
        Slot {
            file,
            _own: own,
            _token: token,
        }
    }

    fn line(&self) -> Option<WaitingLine> {
        Some(WaitingLine {
            folder: self.files.first()?.with_extension("line"),
            slots: self.count.get(),
            yields: self.yields,
        })
    }

    /// Waits for a slot's file and locks it. Returns `None` where files cannot be locked at all.
    async fn wait_in(
        &self,
        line: &WaitingLine,
        likely_time: Duration,
        mebibytes: u32,
    ) -> Option<File> {
        let place = line.place_for(likely_time);
        let mut paths = self.files.clone();
        let mut ticket = None;
        let mut next_review = Instant::now();
        loop {
            let is_first = !line.has_one_before(&place);
            // A spare goes to anyone, since the first in line may be waiting for the launcher that started this one.
            let allowed = paths
                .iter()
                .filter(|path| is_first || !self.files.contains(path));
            match lock_any(allowed, mebibytes) {
                Ok(file) if self.has_memory(&paths, mebibytes) => return Some(file),
                Ok(file) => _ = file.unlock().or_log("cannot free a slot"),
                Err(Unavailable::NoLocks) if is_first => return None,
                Err(_) => {}
            }
            if Instant::now() >= next_review {
                next_review = Instant::now() + REVIEW;
                paths = Vec::from_iter(self.files.iter().map(|slot| slot_files::in_use_for(slot)));
            }
            if ticket.is_none() {
                debug!(
                    "waiting for one of {} slots, and for {mebibytes} MiB",
                    self.count
                );
                ticket = Some(line.join(&place));
            }
            match &ticket {
                Some(Some(ticket)) => ticket.sleep(if is_first { POLL } else { REVIEW }).await,
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// The caller has claimed its memory first, so that of two who come at once at least one sees the other.
    fn has_memory(&self, paths: &[PathBuf], mebibytes: u32) -> bool {
        let own = u64::from(mebibytes) * MIB;
        let all = paths
            .iter()
            .filter_map(|path| slot_files::claim_in(path))
            .sum::<u64>()
            * MIB;
        all <= own
            || all <= self.total_memory() && memory::available().is_none_or(|free| free >= own)
    }
}

enum Unavailable {
    Busy,
    NoLocks,
}

fn lock_any<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
    mebibytes: u32,
) -> Result<File, Unavailable> {
    let mut cause = Unavailable::NoLocks;
    for file in paths.filter_map(|path| open(path)) {
        match file.try_lock() {
            Ok(()) => {
                slot_files::sign(&file, mebibytes);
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
    use crate::waiting_line::TICKET_LIFE;
    use futures::FutureExt;
    use futures::future::join_all;
    use std::cell::RefCell;

    const GIB: u64 = 1 << 30;

    fn launchers<const N: usize>(slots: usize, folder: &Path) -> [Slots; N] {
        [(); N].map(|()| Slots {
            memory: Some(5 * GIB),
            ..Slots::new(slots.try_into().unwrap(), Some(folder), None)
        })
    }

    async fn try_acquire(slots: &Slots, memory: u64) -> Option<Slot> {
        tokio::time::timeout(
            Duration::from_secs(1),
            slots.acquire(Cost { millis: 0, memory }),
        )
        .await
        .ok()
    }

    #[tokio::test(start_paused = true)]
    async fn launchers_share_one_set_of_slots() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = launchers(2, folder.path());
        let held = (
            try_acquire(&first, 0).await.unwrap(),
            try_acquire(&second, 0).await.unwrap(),
        );
        assert!(try_acquire(&first, 0).await.is_none());
        drop(held.1);
        assert!(try_acquire(&first, 0).await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn launchers_share_the_memory_and_a_tool_that_needs_more_runs_alone() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, third] = launchers(8, folder.path());
        let held = [
            try_acquire(&first, 2 * GIB).await.unwrap(),
            try_acquire(&second, 2 * GIB).await.unwrap(),
        ];
        assert!(try_acquire(&third, 2 * GIB).await.is_none());
        assert!(try_acquire(&third, GIB).await.is_some());
        assert!(try_acquire(&third, u64::MAX).await.is_none());
        drop(held);
        let _alone = try_acquire(&third, u64::MAX).await.unwrap();
        assert!(try_acquire(&first, 0).await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn the_longest_goes_first_and_equal_ones_go_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let [holder, pieces, link, long] = launchers(1, folder.path());
        let order = RefCell::new(Vec::new());
        let run = async |name, slots: &Slots, millis| {
            let _slot = slots.acquire(Cost { millis, memory: 0 }).await;
            order.borrow_mut().push(name);
            tokio::time::sleep(POLL).await;
        };
        join_all([
            run("holder", &holder, 0),
            run("piece", &pieces, 0),
            run("piece", &pieces, 0),
            run("link", &link, 0),
            run("long", &long, 60_000),
        ])
        .await;
        assert_eq!(order.take(), ["holder", "long", "piece", "link", "piece"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_yields_to_a_launcher_that_waits_unless_that_is_stopped_or_dead() {
        let folder = tempfile::tempdir().unwrap();
        let [mut batch, person] = launchers(1, folder.path());
        batch.yields = true;
        let held = try_acquire(&batch, 0).await;
        let mut waiting = Box::pin(person.acquire(Cost::default()));
        assert!((&mut waiting).now_or_never().is_none());
        drop(held);
        assert!(try_acquire(&batch, 0).await.is_none());
        std::thread::sleep(TICKET_LIFE);
        assert!(try_acquire(&batch, 0).await.is_some());
        let dead = batch.line().unwrap().folder.join("0-1-1");
        drop(std::os::unix::net::UnixDatagram::bind(&dead).unwrap());
        assert!(try_acquire(&batch, 0).await.is_some());
        assert!(!dead.exists());
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_usable_folder_the_count_and_the_memory_still_hold() {
        let [slots] = launchers(2, Path::new("/dev/null"));
        let _held = try_acquire(&slots, 3 * GIB).await.unwrap();
        assert!(try_acquire(&slots, 3 * GIB).await.is_none());
        let _second = try_acquire(&slots, 0).await.unwrap();
        assert!(try_acquire(&slots, 0).await.is_none());
    }
}
