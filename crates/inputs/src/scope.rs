//! What is watched, and where it runs.

use kfarm_compiler::Base;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Runs of `clang -cc1`. Their key covers clang and its libraries by contents, wherever those
    /// are installed, and they read no variable.
    Frontends,
    /// A compiler's driver, which only lists its jobs. Its key has the whole environment.
    Driver,
    /// The user's own command.
    Command,
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub subject: Subject,
    /// The working folder. It may be `.`.
    pub folder: PathBuf,
    /// A folder that holds nothing but the run's own temporary files.
    pub scratch: Option<PathBuf>,
    /// Paths in the base folder are recorded as relative ones.
    pub base: Option<Base>,
    /// Paths that are not recorded, since the result's key covers all that the tools use of them.
    pub in_key: HashSet<OsString>,
}

impl Scope {
    /// The path by which this process reaches one that a tool or a fact names.
    pub(crate) fn reach(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    pub(crate) fn is_temporary(&self, path: &Path) -> bool {
        self.scratch
            .as_ref()
            .is_some_and(|scratch| path.starts_with(scratch))
    }
}
