//! What a compile saw of the file system, in a form that any machine can check against its own.

use crate::facts::check;
use crate::facts::files::path_of;
use crate::facts::gather::{Start, gather};
use kfarm_compiler::clang::flags::Inputs;
use kfarm_proto::{Digest, Facts, Presence};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use tracing::debug;

/// The files that a compile read, and what was at each place where it looked for a header. Equal
/// files are not enough: a header that did not exist then may now shadow another, or answer
/// `__has_include`.
///
/// A snapshot is stored and sent as the message `Facts`. Its relative paths start from the `folder`
/// that each method takes.
#[derive(Clone, Debug)]
pub struct InputSnapshot(Facts);

impl InputSnapshot {
    /// Takes the snapshot of a compile that began at `start` and has just ended. `read` are the
    /// sources and headers that the compiler reported. `may_assemble` says that nothing has ruled
    /// out assembly that includes a file.
    pub fn take(
        folder: &Path,
        named_by_flags: &Inputs,
        read: &BTreeSet<PathBuf>,
        start: Start,
        may_assemble: bool,
    ) -> Self {
        Self(gather(folder, named_by_flags, read, start, may_assemble))
    }

    /// Makes the snapshot hold only for these very files, and not for copies of them.
    pub fn pin_inodes(&mut self, folder: &Path) {
        check::add_inodes(&mut self.0, folder);
    }

    /// Describes each thing that has changed since the snapshot was taken.
    pub fn changes<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = String> + 'a {
        check::changes(&self.0, folder)
    }

    /// Whether the compile would see the same files now.
    pub fn holds(&self, folder: &Path) -> bool {
        let Some(change) = self.changes(folder).next() else {
            return true;
        };
        debug!("an earlier result does not count: {change}");
        false
    }

    /// Why the same compile may give another result although the snapshot holds, as with
    /// `__TIME__`.
    pub fn why_unrepeatable(&self) -> Option<&str> {
        Some(self.0.unrepeatable.as_str()).filter(|reason| !reason.is_empty())
    }

    /// Whether the compile may have seen more than the snapshot says, as when a file changed
    /// meanwhile.
    pub fn is_doubtful(&self) -> bool {
        self.0.is_doubtful
    }

    pub fn has_read(&self, path: &Path, contents: &Digest) -> bool {
        self.0
            .files
            .iter()
            .any(|file| path_of(&file.path) == path && file.digest.as_ref() == Some(contents))
    }

    /// Every file and folder whose existence the snapshot reveals.
    pub fn revealed_paths(&self) -> impl Iterator<Item = &Path> {
        let Facts {
            files,
            folders,
            probes,
            ..
        } = &self.0;
        let probes = probes
            .iter()
            .chain(folders.iter().flat_map(|fact| &fact.present));
        let present = probes
            .filter(|probe| probe.presence() != Presence::Missing)
            .map(|probe| &probe.path);
        let files = files.iter().map(|file| &file.path);
        files
            .chain(present)
            .chain(folders.iter().map(|fact| &fact.folder))
            .map(|path| path_of(path))
    }

    pub fn as_message(&self) -> &Facts {
        &self.0
    }
}

impl From<Facts> for InputSnapshot {
    fn from(facts: Facts) -> Self {
        Self(facts)
    }
}
