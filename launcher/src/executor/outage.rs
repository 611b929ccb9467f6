//! A launcher's note to later ones that the farm has just failed. They still try it, but do not
//! wait.

use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// The note is an empty file, and its time is all that it says.
pub(super) struct Outage(Option<PathBuf>);

impl Outage {
    pub fn new(dir: Option<&Path>, url: &str) -> Self {
        let name = format!("outage-{}", Digest::of(url.as_bytes()).short());
        Self(dir.map(|dir| dir.join(name)))
    }

    pub fn is_recent(&self) -> bool {
        let Some(path) = &self.0 else { return false };
        let Ok(noted) = path.metadata().and_then(|file| file.modified()) else {
            return false;
        };
        noted.elapsed().is_ok_and(|age| age < REMEMBERED_FOR)
    }

    /// If the note cannot be written, later launchers only wait as this one did.
    pub fn note(&self) {
        if let Some(path) = &self.0 {
            touch(path).or_log("cannot note the farm's outage");
        }
    }
}

fn touch(path: &Path) -> io::Result<()> {
    kfarm_telemetry::shared_folder::temporary_file(&path.with_file_name(""))?.persist(path)?;
    Ok(())
}
