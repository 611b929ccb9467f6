//! A launcher's note to later ones that the farm has just failed it. They still try, but do not wait.

use kfarm_proto::Digest;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// The note is an empty file, and its time is all that it says.
pub(super) struct Outage(Option<PathBuf>);

impl Outage {
    pub fn new(dir: Option<&Path>, url: &str) -> Self {
        Self(dir.map(|dir| dir.join(format!("outage-{}", Digest::of(url.as_bytes()).short()))))
    }

    pub fn is_recent(&self) -> bool {
        let age = |path: &PathBuf| fs::metadata(path).ok()?.modified().ok()?.elapsed().ok();
        self.0.as_ref().and_then(age).is_some_and(|age| age < REMEMBERED_FOR)
    }

    /// Without the note, later launchers only wait as this one did.
    pub fn note(&self) {
        if let Some(path) = &self.0 {
            let _ = path.parent().map(fs::create_dir_all);
            let _ = fs::File::create(path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        }
    }
}
