//! How far a store has held up this machine's launchers of late. They keep the sum in one small file, so that
//! a store that is slow or silent costs a whole build what it costs a few compiles.

use kfarm_proto::Digest;
use kfarm_telemetry::{OrLog, shared_folder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A call that takes less makes up for others that took more.
const USUAL_CALL: Duration = Duration::from_millis(500);
const USUAL_BYTES_PER_SECOND: f64 = 1e6;

/// A store that is this late, in one call or in all, is left alone for a while.
const MOST: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(300);

pub(super) fn usual_time(bytes: u64) -> Duration {
    USUAL_CALL + Duration::from_secs_f64(bytes as f64 / USUAL_BYTES_PER_SECOND)
}

pub(super) fn longest_time(bytes: u64) -> Duration {
    usual_time(bytes) + MOST
}

pub(super) struct Delay {
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Note {
    millis: u64,
    has_warned: bool,
}

fn read(file: &Path) -> Option<Note> {
    let age = file
        .metadata()
        .ok()?
        .modified()
        .ok()?
        .elapsed()
        .unwrap_or_default();
    let text = std::fs::read_to_string(file).ok().filter(|_| age < PAUSE)?;
    let (millis, has_warned) = text.split_once(' ')?;
    Some(Note {
        millis: millis.parse().ok()?,
        has_warned: has_warned.parse().ok()?,
    })
}

fn write(file: &Path, note: Note) -> io::Result<()> {
    let mut new = shared_folder::temporary_file(&file.with_file_name(""))?;
    write!(new, "{} {}", note.millis, note.has_warned)?;
    new.persist(file)?;
    Ok(())
}

impl Delay {
    pub fn new(folder: Option<&Path>, store: &str) -> Self {
        let name = format!("delay-{}", Digest::of(store.as_bytes()).short());
        Self {
            file: folder.map(|folder| folder.join(name)),
        }
    }

    fn note(&self) -> Note {
        self.file.as_deref().and_then(read).unwrap_or_default()
    }

    /// Returns the note as it was. Of two changes at once, one may be lost.
    fn change(&self, change: impl FnOnce(&mut Note)) -> Note {
        let old = self.note();
        let mut new = old;
        change(&mut new);
        if let Some(file) = self.file.as_deref().filter(|_| new != old) {
            write(file, new).or_log("cannot note a store's delay");
        }
        old
    }

    pub fn is_too_long(&self) -> bool {
        u128::from(self.note().millis) >= MOST.as_millis()
    }

    pub fn add_call(&self, took: Duration, bytes: u64) {
        let late = took.as_millis() as i64 - usual_time(bytes).as_millis() as i64;
        self.change(|note| note.millis = note.millis.saturating_add_signed(late));
    }

    /// Whether no launcher has warned of the store of late. The caller then does.
    pub fn is_first_to_warn(&self) -> bool {
        !self.change(|note| note.has_warned = true).has_warned
    }

    pub fn forget(&self) {
        self.change(|note| *note = Note::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_left_alone_for_a_while_if_it_is_late_on_the_whole() {
        let folder = tempfile::tempdir().unwrap();
        let delay = Delay::new(Some(folder.path()), "store");
        for millis in [2000, 0, 0, 0, 2000] {
            delay.add_call(Duration::from_millis(millis), 0);
        }
        delay.add_call(Duration::from_secs(10), 9_500_000);
        assert!(!delay.is_too_long());
        delay.add_call(Duration::from_secs(1), 0);
        assert!(delay.is_too_long());
        let file = std::fs::File::open(delay.file.as_ref().unwrap()).unwrap();
        file.set_modified(std::time::SystemTime::now() - PAUSE)
            .unwrap();
        assert!(!delay.is_too_long());
    }
}
