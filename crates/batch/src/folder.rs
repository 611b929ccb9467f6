//! A batch's folder, `batches/v1/ID` in `KFARM_DIR`. Any machine that sees it can read the batch,
//! or cancel it.
//!
//! `request.json` and `tasks.jsonl.zst` never change. `journal.jsonl` grows, and `run.json` is of
//! the latest run.

use crate::request::Request;
use crate::tasks::{Planner, Task};
use crate::{Error, database};
use fs_err::{self as fs, File};
use kfarm_process::host_name;
use kfarm_settings::Settings;
use kfarm_telemetry::OrLog;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{DirBuilder, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const REQUEST: &str = "request.json";
const TASKS: &str = "tasks.jsonl.zst";
const RUN: &str = "run.json";
const LOCK: &str = "lock";
const CANCEL: &str = "cancel";

/// Past this many batches, the oldest that have ended are removed.
const MAX_KEPT: usize = 100;

/// A runner on another machine that has not touched its file for this long is gone.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    Cancelled,
    /// The batch's process was stopped, or has gone without a word.
    #[default]
    Interrupted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub state: State,
    pub host: String,
    pub pid: u32,
    /// When the run started, in seconds since 1970.
    pub started: f64,
    pub updated: f64,
    /// How long the journal was at the start.
    pub journal_from: u64,
    /// Why the run makes no progress.
    pub waiting: Option<String>,
}

pub(crate) fn now() -> f64 {
    kfarm_telemetry::now() as f64 / 1e6
}

#[derive(Debug)]
pub struct Batch {
    pub id: String,
    pub request: Request,
    pub(crate) folder: PathBuf,
}

fn root(settings: &Settings) -> Result<PathBuf, Error> {
    let dir = settings.dir.as_deref().ok_or(Error::refused(
        "there is no cache folder".into(),
        "set KFARM_DIR",
    ))?;
    Ok(std::path::absolute(dir.join("batches/v1"))?)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let temporary = path.with_extension("new");
    fs::write(&temporary, serde_json::to_vec(value)?)?;
    fs::rename(&temporary, path)
}

impl Batch {
    /// Copies the database's commands, so that the build may be configured again meanwhile.
    pub fn create(settings: &Settings, mut request: Request) -> Result<Self, Error> {
        if settings.read_only {
            return Err(Error::refused(
                "the cache is read-only".into(),
                "unset KFARM_READ_ONLY",
            ));
        }
        request.database = database::locate(&request.database)?;
        request.submitted = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let id = format!("{:08x}", fastrand::u32(..));
        let mut batch = Self {
            folder: root(settings)?.join(&id),
            id,
            request,
        };
        // Commands and diagnostics quote the user's code, and a cache may be shared.
        kfarm_telemetry::shared_folder::make(&root(settings)?)?;
        let made = DirBuilder::new().mode(0o700).create(&batch.folder);
        made.map_err(|error| io::Error::other(format!("{}: {error}", batch.folder.display())))?;
        if let Err(error) = batch.write_tasks() {
            batch.remove();
            return Err(error);
        }
        let ended = Self::all(settings)?
            .into_iter()
            .rev()
            .filter(|old| old.state() != State::Running);
        for old in ended.skip(MAX_KEPT) {
            old.remove();
        }
        Ok(batch)
    }

    fn remove(&self) {
        fs::remove_dir_all(&self.folder).or_log("cannot remove a batch");
    }

    fn open(entry: fs::DirEntry) -> Option<Self> {
        let folder = entry.path();
        let request =
            read_json(&folder.join(REQUEST)).or_log("skipping a folder that holds no batch")?;
        Some(Self {
            id: entry.file_name().to_str()?.to_owned(),
            request,
            folder,
        })
    }

    fn write_tasks(&mut self) -> Result<(), Error> {
        let mut planner = Planner::default();
        let mut count = 0;
        let packer = zstd::Encoder::new(File::create(self.folder.join(TASKS))?, 0)?;
        let mut list = io::BufWriter::new(packer.auto_finish());
        database::read(&self.request.database, |index, entry| {
            for task in planner.tasks(&self.request, index, entry) {
                count += 1;
                writeln!(list, "{}", serde_json::to_string(&task)?)?;
            }
            Ok(())
        })?;
        list.flush()?;
        drop(list);
        if count == 0 {
            let cause = format!("{} lists no compile", self.request.database.display());
            return Err(Error::refused(
                cause,
                "Bear records only what it sees compiled, so run it after `make clean`",
            ));
        }
        self.request.tasks = count;
        self.request.duplicates = planner.duplicates;
        Ok(write_json(&self.folder.join(REQUEST), &self.request)?)
    }

    /// All batches in the cache folder, the oldest first.
    pub fn all(settings: &Settings) -> Result<Vec<Self>, Error> {
        let Some(entries) = fs::read_dir(root(settings)?).or_log("cannot list the batches") else {
            return Ok(Vec::new());
        };
        let mut all: Vec<Self> = entries.flatten().filter_map(Self::open).collect();
        all.sort_by(|a, b| a.request.submitted.cmp(&b.request.submitted));
        Ok(all)
    }

    /// Finds a batch by the start of its id. The name `last` stands for the latest batch.
    pub fn find(settings: &Settings, name: &str) -> Result<Self, Error> {
        let mut all = Self::all(settings)?;
        all.retain(|batch| name == "last" || !name.is_empty() && batch.id.starts_with(name));
        let hint = "`kfarm batch list` shows the batches of this KFARM_DIR";
        match all.pop() {
            Some(batch) if all.is_empty() || name == "last" => Ok(batch),
            Some(_) => Err(Error::refused(
                format!("several batches start with {name:?}"),
                hint,
            )),
            None => Err(Error::refused(format!("there is no batch {name:?}"), hint)),
        }
    }

    pub(crate) fn tasks(&self) -> io::Result<impl Iterator<Item = io::Result<Task>> + use<>> {
        let text = zstd::Decoder::new(File::open(self.folder.join(TASKS))?)?;
        let lines = BufReader::new(text).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    /// The path of a file that another machine may create at any time. NFS remembers that a name
    /// was missing until it sees the folder change, and opening the folder makes it look.
    fn awaited(&self, name: &str) -> PathBuf {
        File::open(&self.folder).or_log("cannot open a batch's folder");
        self.folder.join(name)
    }

    fn lock(&self) -> io::Result<File> {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(self.folder.join(LOCK))
    }

    fn announced_run(&self) -> Run {
        read_json(&self.awaited(RUN))
            .or_log("cannot read a batch's last run")
            .unwrap_or_default()
    }

    /// Whether the process that announced a run has gone. A cluster's file system may have no
    /// locks, or none between machines, so a free lock proves that only on the runner's own
    /// machine.
    fn has_lost_runner(&self, run: &Run) -> bool {
        let is_here = run.host == host_name();
        let is_silent = now() - run.updated > SILENCE.as_secs_f64();
        if !is_here && !is_silent {
            return false;
        }
        let Some(lock) = self.lock().or_log("cannot open a batch's lock") else {
            return is_silent;
        };
        match lock.try_lock_shared() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(_)) => is_silent,
        }
    }

    /// The latest run. One whose process has gone counts as interrupted.
    pub(crate) fn run(&self) -> Run {
        let run = self.announced_run();
        if run.state != State::Running || !self.has_lost_runner(&run) {
            return run;
        }
        // The runner may have ended properly since the first look.
        let mut run = self.announced_run();
        if run.state == State::Running {
            run.state = State::Interrupted;
        }
        run
    }

    pub fn state(&self) -> State {
        self.run().state
    }

    pub(crate) fn ensure_idle(&self) -> Result<(), Error> {
        let hint = "`kfarm batch wait` follows it, and `kfarm batch cancel` stops it";
        match self.state() {
            State::Running => Err(Error::refused(
                format!("batch {} is still running", self.id),
                hint,
            )),
            _ => Ok(()),
        }
    }

    /// Makes this process the runner, for as long as it holds the file.
    pub(crate) fn claim(&self) -> Result<(File, Run), Error> {
        let lock = self.lock()?;
        // Readers hold the lock for a moment.
        loop {
            self.ensure_idle()?;
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        if self.is_cancelled() {
            fs::remove_file(self.folder.join(CANCEL)).or_log("cannot clear a cancellation");
        }
        let journal_from = self.journal().metadata().map_or(0, |file| file.len());
        let host = host_name();
        let pid = std::process::id();
        let mut run = Run {
            state: State::Running,
            host,
            pid,
            started: now(),
            journal_from,
            ..Run::default()
        };
        self.announce(&mut run)?;
        Ok((lock, run))
    }

    pub(crate) fn announce(&self, run: &mut Run) -> Result<(), Error> {
        run.updated = now();
        Ok(write_json(&self.folder.join(RUN), run)?)
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.awaited("journal.jsonl")
    }

    /// Asks the batch to stop, and returns once it has.
    pub async fn cancel(&self) -> Result<(), Error> {
        if self.state() == State::Running {
            fs::write(self.folder.join(CANCEL), "")?;
        }
        while self.state() == State::Running {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.awaited(CANCEL).exists()
    }
}
