//! What is watched, and where it runs.

use crate::tree::View;
use kfarm_compiler::Base;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Runs of `clang -cc1`. Their key covers clang and its libraries by contents, wherever those
    /// are installed.
    Frontends,
    /// A compiler's driver, which only lists its jobs.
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
    /// The result's key covers all that the first program uses of these paths, so only the looks of
    /// other programs are recorded.
    pub in_key: HashSet<OsString>,
    /// The tools see these files in place of this machine's.
    pub view: Option<Arc<View>>,
    /// A preprocessor may open a file this often, and the wording of its comments still need not count. With 0 it
    /// always does. The caller must know that no output holds that wording or a checksum of it.
    pub opens_as_source: u32,
}

impl Scope {
    /// The path by which this process reaches one that a tool or a fact names.
    pub(crate) fn reach(&self, path: &Path) -> PathBuf {
        let path = self.folder.join(path);
        match &self.view {
            Some(view) => view.reach(&path),
            None => path,
        }
    }

    /// The path that a tool gets for one that it names, if that is another.
    pub(crate) fn redirect(&self, path: &Path) -> Option<PathBuf> {
        let stays =
            path.as_os_str().is_empty() || View::lets_through(path, self.scratch.as_deref());
        (!stays).then(|| self.reach(path))
    }

    /// Whether a tool has found out where its view really is, as by asking for its working folder.
    pub(crate) fn is_behind_view(&self, path: &Path) -> bool {
        self.view
            .as_ref()
            .is_some_and(|view| path.starts_with(view.root()))
    }

    pub(crate) fn is_temporary(&self, path: &Path) -> bool {
        self.scratch
            .as_ref()
            .is_some_and(|scratch| path.starts_with(scratch))
    }
}
