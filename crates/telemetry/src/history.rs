//! Builds on disk, as `history/v1/ID.jsonl`. Each line is a list of spans, and is added with one
//! write.
//!
//! A line that cannot be read is passed over, since appends from two machines can mix on a network
//! file system.

use crate::OrLog;
use crate::context::{is_id, new_id};
use crate::names::{BUILD, COMPILE, LINK};
use kfarm_proto::Span;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const MAX_BUILDS: usize = 500;

/// A compile that belongs to no build starts a new one after this much quiet.
const QUIET: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct History {
    folder: PathBuf,
    /// The history's size in bytes. One build may take a quarter of it with its steps.
    limit: u64,
}

/// One build's file.
#[derive(Clone, Debug)]
pub struct Log {
    pub id: String,
    history: History,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub log: Log,
    pub size: u64,
    pub changed: SystemTime,
}

/// Diagnostics quote the user's code, and a cache's folder may be shared.
fn open_private(path: &Path, appends: bool) -> io::Result<File> {
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .append(appends)
        .create(true)
        .mode(0o600);
    match (options.open(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            crate::shared_folder::make(folder)?;
            options.open(path)
        }
        (opened, _) => opened,
    }
}

/// Up to what size a file that has outgrown its share still takes a span. It keeps commands without their steps, then
/// only those that failed, and at last only the build's end.
fn room_for(span: &Span, limit: u64) -> u64 {
    match &*span.name {
        BUILD if span.end > 0 => limit / 8 * 7,
        COMPILE | LINK if span.error.is_empty() => limit / 2,
        COMPILE | LINK => limit / 4 * 3,
        _ => 0,
    }
}

impl History {
    pub fn new(dir: &Path, limit: u64) -> Self {
        Self {
            folder: dir.join("history/v1"),
            limit,
        }
    }

    /// A build's file, or `None` for a malformed id.
    pub fn log(&self, id: &str) -> Option<Log> {
        is_id(id).then(|| Log {
            id: id.to_owned(),
            history: self.clone(),
        })
    }

    /// Every stored build, the latest first.
    pub fn list(&self) -> Vec<Stored> {
        let Some(entries) = fs::read_dir(&self.folder).or_log("cannot list the history") else {
            return Vec::new();
        };
        let logs = entries
            .flatten()
            .filter_map(|entry| Log::at(&entry.path(), self.limit));
        let mut all: Vec<Stored> = logs.filter_map(|log| log.stored()).collect();
        all.sort_by_key(|stored| std::cmp::Reverse(stored.changed));
        all
    }

    /// Drops the oldest builds, and leaves room for what may be written before it is next called.
    fn prune(&self) {
        let mut held = 0;
        for (place, stored) in self.list().into_iter().enumerate() {
            held += stored.size;
            if place > 0 && (place >= MAX_BUILDS || held > self.limit - self.limit / 8) {
                fs_err::remove_file(stored.log.path()).or_log("cannot drop an old build");
            }
        }
    }

    /// Adds a compile that belongs to no build to those of this user that came just before it.
    pub fn append_loose(&self, spans: &[Span]) -> io::Result<Log> {
        let marker = open_private(
            &self
                .folder
                .join(format!("loose-{}", rustix::process::geteuid().as_raw())),
            false,
        )?;
        let started =
            UNIX_EPOCH + Duration::from_micros(spans.first().map_or(0, |root| root.start));
        let log = match self.loose_build(&marker, started) {
            Some(log) => log,
            None => self.start_loose_build(&marker, started)?,
        };
        log.append(spans).map(|_| log)
    }

    /// The build that the marker names, if a compile that started then belongs to it.
    fn loose_build(&self, marker: &File, started: SystemTime) -> Option<Log> {
        let mut id = [0; 16];
        marker.read_exact_at(&mut id, 0).ok()?;
        let last = self.log(str::from_utf8(&id).ok()?)?.stored()?;
        (last.changed + QUIET > started && !last.is_full()).then_some(last.log)
    }

    /// The marker stays locked until it is closed.
    fn start_loose_build(&self, marker: &File, started: SystemTime) -> io::Result<Log> {
        // Without the lock, a build's first compiles may end up apart. That is not worth a long
        // wait.
        for _ in
            (0..20).take_while(|_| matches!(marker.try_lock(), Err(fs::TryLockError::WouldBlock)))
        {
            std::thread::sleep(Duration::from_micros(250));
        }
        if let Some(log) = self.loose_build(marker, started) {
            return Ok(log);
        }
        let log = Log {
            id: new_id(),
            history: self.clone(),
        };
        marker.write_all_at(log.id.as_bytes(), 0).map(|()| log)
    }
}

impl Stored {
    /// Whether the build's file takes no more steps.
    pub fn is_full(&self) -> bool {
        self.size >= self.log.history.limit / 4
    }
}

impl Log {
    /// The reverse of [`Self::path`].
    pub fn at(path: &Path, limit: u64) -> Option<Self> {
        History {
            folder: path.parent()?.to_owned(),
            limit,
        }
        .log(path.file_name()?.to_str()?.strip_suffix(".jsonl")?)
    }

    pub fn path(&self) -> PathBuf {
        self.history.folder.join(format!("{}.jsonl", self.id))
    }

    pub fn stored(&self) -> Option<Stored> {
        let file = fs_err::metadata(self.path()).or_log("a build is not in the history")?;
        Some(Stored {
            log: self.clone(),
            size: file.len(),
            changed: file.modified().or_log("a build's file has no time")?,
        })
    }

    /// Adds a line, and returns the spans for which it had no room. Without spans, the call only marks the build as alive.
    pub fn append(&self, spans: &[Span]) -> io::Result<Vec<Span>> {
        let mut file = open_private(&self.path(), true)?;
        let limit = self.history.limit;
        let before = file.metadata()?.len();
        // The first break ends any line that was cut short.
        let line_of = |spans: &[Span]| {
            serde_json::to_vec(spans).map(|text| [&b"\n"[..], &text, b"\n"].concat())
        };
        let mut line = line_of(spans)?;
        let mut left_out = Vec::new();
        if line.len() as u64 > limit / 8 || before >= limit / 4 {
            let kept: Vec<Span>;
            (kept, left_out) = spans
                .iter()
                .cloned()
                .partition(|span| before < room_for(span, limit));
            line = line_of(&kept)?;
        }
        if left_out.len() == spans.len() {
            file.set_modified(SystemTime::now())?;
        } else {
            file.write_all(&line)?;
        }
        let step = (limit / 16).max(1);
        if before == 0 || before / step != (before + line.len() as u64) / step {
            self.history.prune();
        }
        Ok(left_out)
    }

    /// Up to about `max_spans` spans from whole lines, starting at `offset`, which it moves past
    /// them.
    pub fn read(&self, offset: &mut u64, max_spans: usize) -> io::Result<Vec<Span>> {
        let mut reader = BufReader::new(File::open(self.path())?);
        reader.seek(SeekFrom::Start(*offset))?;
        let mut spans = Vec::new();
        let mut line = Vec::new();
        while spans.len() < max_spans
            && reader.read_until(b'\n', &mut line)? > 0
            && line.ends_with(b"\n")
        {
            *offset += line.len() as u64;
            if line != b"\n" {
                spans.extend(
                    serde_json::from_slice::<Vec<Span>>(&line)
                        .or_log("skipping a line of the history")
                        .unwrap_or_default(),
                );
            }
            line.clear();
        }
        Ok(spans)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(start: u64) -> [Span; 1] {
        [Span {
            name: "x".repeat(900),
            start,
            ..Span::default()
        }]
    }

    #[test]
    fn it_stays_within_its_limit_and_keeps_the_latest() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::new(folder.path(), 64_000);
        for compiles in [3, 100, 7].repeat(10) {
            let log = history.log(&new_id()).unwrap();
            let taken = (0..compiles)
                .filter(|_| log.append(&compile(0)).unwrap().is_empty())
                .count();
            assert_eq!(
                (log.read(&mut 0, usize::MAX).unwrap().len(), taken),
                (taken, compiles.min(17))
            );
            assert!(history.list().iter().map(|stored| stored.size).sum::<u64>() <= 64_000);
            // File times are coarse.
            std::thread::sleep(Duration::from_millis(11));
        }
    }

    #[test]
    fn loose_compiles_are_one_build_until_there_is_quiet_and_a_torn_line_loses_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::new(folder.path(), 1 << 20);
        let now = crate::now();
        let first = history.append_loose(&compile(now)).unwrap();
        open_private(&first.path(), true)
            .unwrap()
            .write_all(b"[{\"name\"")
            .unwrap();
        assert_eq!(
            history.append_loose(&compile(now + 1)).unwrap().id,
            first.id
        );
        assert_ne!(
            history.append_loose(&compile(now + 60_000_000)).unwrap().id,
            first.id
        );
        assert_eq!(first.read(&mut 0, usize::MAX).unwrap().len(), 2);
    }
}
