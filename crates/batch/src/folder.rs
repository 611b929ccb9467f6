//! A batch's folder, `batches/v1/ID` in `KFARM_DIR`. Any machine that sees it can read the batch, or cancel it.
//!
//! `request.json` and `tasks.jsonl.zst` never change. `journal.jsonl` grows, and `run.json` is of the latest run.

use crate::tasks::{Planner, Task};
use crate::{Error, database};
use kfarm_process::host_name;
use kfarm_settings::Settings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const REQUEST: &str = "request.json";
const TASKS: &str = "tasks.jsonl.zst";
const RUN: &str = "run.json";
const LOCK: &str = "lock";
const CANCEL: &str = "cancel";

/// Past this many, the oldest that have ended are removed.
const MAX_KEPT: usize = 100;

/// A runner on another machine that has not touched its file for this long is gone.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub database: PathBuf,
    pub architectures: Vec<String>,
    pub write_outputs: bool,
    /// How many launchers run at once. By default that follows the slots.
    pub jobs: Option<usize>,
    /// RFC 3339. Set with the two counts when the batch is made.
    pub submitted: String,
    pub tasks: usize,
    pub duplicates: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    Cancelled,
    /// Its process was stopped, or has gone without a word.
    #[default]
    Interrupted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub state: State,
    pub host: String,
    pub pid: u32,
    /// In seconds since 1970.
    pub started: f64,
    pub updated: f64,
    /// How long the journal was at the start.
    pub journal_from: u64,
    /// Why it makes no progress.
    pub waiting: Option<String>,
}

pub(crate) fn now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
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
    std::path::absolute(dir.join("batches/v1")).map_err(Error::at(dir))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let temporary = path.with_extension("new");
    let write = || {
        fs::write(&temporary, serde_json::to_vec(value)?)
            .and_then(|()| fs::rename(&temporary, path))
    };
    write().map_err(Error::at(path))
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
        let made = fs::create_dir_all(root(settings)?)
            .and_then(|()| fs::DirBuilder::new().mode(0o700).create(&batch.folder));
        made.map_err(Error::at(&batch.folder))?;
        batch
            .write_tasks()
            .inspect_err(|_| drop(fs::remove_dir_all(&batch.folder)))?;
        let ended = Self::all(settings)?
            .into_iter()
            .rev()
            .filter(|old| old.run().state != State::Running);
        ended
            .skip(MAX_KEPT)
            .for_each(|old| drop(fs::remove_dir_all(old.folder)));
        Ok(batch)
    }

    fn write_tasks(&mut self) -> Result<(), Error> {
        let (path, mut planner, mut count) = (self.folder.join(TASKS), Planner::default(), 0);
        let packer = File::create(&path)
            .and_then(|file| zstd::Encoder::new(file, 0))
            .map_err(Error::at(&path))?;
        let mut list = io::BufWriter::new(packer.auto_finish());
        database::read(&self.request.database, |index, entry| {
            planner
                .tasks(&self.request, index, entry)
                .iter()
                .try_for_each(|task| {
                    count += 1;
                    list.write_all((serde_json::to_string(task)? + "\n").as_bytes())
                })
        })?;
        list.flush().map_err(Error::at(&path))?;
        drop(list);
        if count == 0 {
            let cause = format!("{} lists no compile", self.request.database.display());
            return Err(Error::refused(
                cause,
                "Bear records only what it sees compiled, so run it after `make clean`",
            ));
        }
        (self.request.tasks, self.request.duplicates) = (count, planner.duplicates);
        write_json(&self.folder.join(REQUEST), &self.request)
    }

    /// The oldest first.
    pub fn all(settings: &Settings) -> Result<Vec<Self>, Error> {
        let open = |entry: fs::DirEntry| {
            let (id, folder) = (entry.file_name().into_string().ok()?, entry.path());
            Some(Self {
                id,
                request: read_json(&folder.join(REQUEST)).ok()?,
                folder,
            })
        };
        let mut all: Vec<Self> = fs::read_dir(root(settings)?)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(open)
            .collect();
        all.sort_by(|a, b| a.request.submitted.cmp(&b.request.submitted));
        Ok(all)
    }

    /// By the start of its id, or `last`.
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

    pub(crate) fn tasks(&self) -> Result<impl Iterator<Item = Result<Task, Error>> + use<>, Error> {
        let path = self.folder.join(TASKS);
        let lines = BufReader::new(
            File::open(&path)
                .and_then(zstd::Decoder::new)
                .map_err(Error::at(&path))?,
        )
        .lines();
        Ok(lines.map(move |line| {
            line.and_then(|line| Ok(serde_json::from_str(&line)?))
                .map_err(Error::at(&path))
        }))
    }

    fn lock(&self) -> io::Result<File> {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(self.folder.join(LOCK))
    }

    /// A cluster's file system may have no locks, or none between machines. So they only tell sooner that a runner on
    /// this machine has died.
    pub(crate) fn run(&self) -> Run {
        let read = || read_json::<Run>(&self.folder.join(RUN)).unwrap_or_default();
        let run = read();
        let is_unlocked = || self.lock().is_ok_and(|lock| lock.try_lock_shared().is_ok());
        let is_silent = now() - run.updated > SILENCE.as_secs_f64();
        let is_locked = || {
            self.lock()
                .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
        };
        if run.state == State::Running
            && (run.host == host_name() && is_unlocked() || is_silent && !is_locked())
        {
            // It may have ended properly since.
            let run = read();
            return Run {
                state: if run.state == State::Running {
                    State::Interrupted
                } else {
                    run.state
                },
                ..run
            };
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
        let lock = self.lock().map_err(Error::at(&self.folder))?;
        // Readers hold the lock for a moment.
        while {
            self.ensure_idle()?;
            matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
        } {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = fs::remove_file(self.folder.join(CANCEL));
        let journal_from = self.journal().metadata().map_or(0, |file| file.len());
        let (host, pid) = (host_name(), std::process::id());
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
        write_json(&self.folder.join(RUN), run)
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.folder.join("journal.jsonl")
    }

    /// Returns once it has stopped.
    pub async fn cancel(&self) -> Result<(), Error> {
        if self.state() == State::Running {
            fs::write(self.folder.join(CANCEL), "").map_err(Error::at(&self.folder))?;
        }
        while self.state() == State::Running {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.folder.join(CANCEL).exists()
    }
}
