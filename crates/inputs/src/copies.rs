//! What the tools themselves have written to each file.
//!
//! Another job of the build may move, replace or overwrite an output while the tools still run. So an
//! output counts only if it equals this copy.

use crate::files::digest_of;
use kfarm_process::Spool;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The keys are the files' real paths.
#[derive(Default)]
pub(crate) struct Copies(HashMap<PathBuf, Spool>);

/// One name for all spellings of a path whose folder exists.
pub(crate) fn one_name(path: &Path) -> PathBuf {
    match (path.parent().map(Path::canonicalize), path.file_name()) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => path.to_owned(),
    }
}

impl Copies {
    /// Starts an empty copy if there is none.
    pub fn of(&mut self, path: &Path) -> &mut Spool {
        self.0.entry(one_name(path)).or_default()
    }

    pub fn get(&self, path: &Path) -> Option<&Spool> {
        let is_candidate = self.0.keys().any(|own| own.file_name() == path.file_name());
        is_candidate.then(|| self.0.get(&one_name(path)))?
    }

    pub fn take(&mut self, path: &Path) -> Option<Spool> {
        self.0.remove(&one_name(path))
    }
}

/// Whether the file is there, and holds just these bytes.
pub fn is_in_file(bytes: &Spool, file: &Path) -> bool {
    bytes
        .digest()
        .is_ok_and(|digest| Some(digest) == digest_of(file))
}
