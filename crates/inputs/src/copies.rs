//! What the tools themselves have written to each file.
//!
//! Another job of the build may move, replace or overwrite an output while the tools still run. So an
//! output counts only if it equals this copy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The keys are the files' real paths.
#[derive(Default)]
pub(crate) struct Copies(HashMap<PathBuf, Vec<u8>>);

/// One name for all spellings of a path whose folder exists.
pub(crate) fn one_name(path: &Path) -> PathBuf {
    match (path.parent().map(Path::canonicalize), path.file_name()) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => path.to_owned(),
    }
}

impl Copies {
    /// Starts an empty copy if there is none.
    pub fn of(&mut self, path: &Path) -> &mut Vec<u8> {
        self.0.entry(one_name(path)).or_default()
    }

    pub fn get(&self, path: &Path) -> Option<&Vec<u8>> {
        let is_candidate = self.0.keys().any(|own| own.file_name() == path.file_name());
        is_candidate.then(|| self.0.get(&one_name(path)))?
    }

    pub fn take(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.0.remove(&one_name(path))
    }

    /// Writes at the offset, or else at the end.
    pub fn write(&mut self, path: &Path, offset: Option<u64>, bytes: &[u8]) {
        let copy = self.of(path);
        let start = offset.map_or(copy.len(), |offset| offset as usize);
        let end = start + bytes.len();
        if resize(copy, end.max(copy.len())) {
            copy[start..end].copy_from_slice(bytes);
        }
    }
}

/// Returns `false` if there is no memory for it. The copy then differs from its file.
pub(crate) fn resize(copy: &mut Vec<u8>, length: usize) -> bool {
    let has_room = copy.try_reserve(length.saturating_sub(copy.len())).is_ok();
    if has_room {
        copy.resize(length, 0);
    }
    has_room
}
