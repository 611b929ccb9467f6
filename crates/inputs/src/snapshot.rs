//! What a compile saw of the file system, in a form that any machine can check against its own.

use crate::check;
use crate::files::{bytes_of, path_of};
use crate::uncached::Uncached;
use kfarm_cache::DiskCache;
use kfarm_proto::{Digest, Facts, FileFact};
use std::path::{Path, PathBuf};
use tracing::debug;

/// The files that a compile read, and what was at every other path that it looked at. Equal files
/// are not enough: a header that did not exist then may now hide another, or answer
/// `__has_include`.
///
/// A snapshot is stored and sent as the message `Facts`. Its relative paths start from the `folder`
/// that each method takes.
///
/// The default is that of a step whose key covers all of its inputs.
#[derive(Clone, Debug, Default)]
pub struct InputSnapshot(pub(crate) Facts);

impl InputSnapshot {
    /// Stands for the inputs of a compile that nothing watched.
    pub fn unknown() -> Self {
        let mut snapshot = Self(Facts {
            is_doubtful: true,
            ..Facts::default()
        });
        snapshot.spoil(Uncached::cannot_watch());
        snapshot
    }

    /// Notes that the result must not be kept, unless there is already a reason.
    pub fn spoil(&mut self, reason: Uncached) {
        if self.0.unrepeatable.is_empty() {
            self.0.unrepeatable = reason.message;
            self.0.unrepeatable_code = reason.code;
        }
    }

    /// Makes the snapshot hold only for these very files, and not for copies of them.
    pub fn pin_inodes(&mut self, folder: &Path) {
        for fact in &mut self.0.files {
            let found = folder.join(path_of(&fact.path)).metadata();
            fact.inode = found.map_or(u64::MAX, |file| check::inode(&file));
        }
    }

    /// Makes the snapshot hold only in this working folder, and not in a copy of it.
    pub fn pin_folder(&mut self, working_folder: &Path) {
        self.0.working_folder = bytes_of(working_folder);
    }

    /// Makes the snapshot hold only where messages look as they do here.
    pub fn pin_terminal(&mut self) {
        self.0.terminal = Some(crate::machine::terminal());
    }

    /// Makes the snapshot hold only where that of an earlier run holds too.
    pub fn depend_on(&mut self, earlier: &Self) {
        let mut earlier = earlier.clone();
        earlier.heed_comments(|_| true);
        if let Some(reason) = earlier.why_unrepeatable() {
            self.spoil(reason);
        }
        let parts = std::mem::take(&mut earlier.0.parts);
        for part in parts.into_iter().chain([earlier.0]) {
            if !self.0.parts.contains(&part) {
                self.0.parts.push(part);
            }
        }
    }

    /// Makes the snapshot hold only for the very text of some files, whatever it says of their comments.
    pub fn heed_comments(&mut self, is_meant: impl Fn(&Path) -> bool) {
        let of_parts = self.0.parts.iter_mut().flat_map(|part| &mut part.files);
        for fact in self.0.files.iter_mut().chain(of_parts) {
            fact.code.take_if(|_| is_meant(path_of(&fact.path)));
        }
    }

    /// For a run that has printed nothing.
    pub fn overlook_locale(&mut self) {
        self.0.parts.retain(|part| part.locale.is_none());
    }

    /// Whether the tools may have made a relative path absolute, so that in another working folder they would read
    /// other files than the snapshot names.
    pub fn mixes_paths_in(&self, working_folder: &Path, outputs: &[&Path]) -> bool {
        let revealed = self.revealed_paths();
        let paths = || {
            revealed
                .iter()
                .map(PathBuf::as_path)
                .chain(outputs.iter().copied())
        };
        paths().any(|path| path.is_relative() && path != Path::new("."))
            && paths().any(|path| path != working_folder && path.starts_with(working_folder))
    }

    /// The files that the compile read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.files.iter().map(|file| path_of(&file.path))
    }

    /// Describes up to `limit` things that have changed since the snapshot was taken.
    pub async fn changes(&self, cache: Option<&DiskCache>, limit: usize) -> Vec<String> {
        let mut changes = Vec::new();
        for facts in [&self.0].into_iter().chain(&self.0.parts) {
            if changes.len() < limit {
                changes.extend(check::changes(facts, cache, limit - changes.len()).await);
            }
        }
        changes
    }

    /// Whether the compile would see the same files now.
    pub async fn holds(&self, cache: Option<&DiskCache>) -> bool {
        let Some(change) = self.changes(cache, 1).await.pop() else {
            return true;
        };
        debug!("an earlier result does not count: {change}");
        false
    }

    /// Why the same compile may give another result although the snapshot holds, as with
    /// `__TIME__`.
    pub fn why_unrepeatable(&self) -> Option<Uncached> {
        if self.0.unrepeatable.is_empty() {
            return None;
        }
        Some(Uncached::new(
            &self.0.unrepeatable_code,
            &self.0.unrepeatable,
        ))
    }

    /// Whether the compile may have seen more than the snapshot says, as when a file changed
    /// meanwhile.
    pub fn is_doubtful(&self) -> bool {
        self.0.is_doubtful
    }

    /// Whether the compile read a file with these contents, under any path.
    pub fn has_read(&self, contents: &Digest) -> bool {
        self.all_files()
            .any(|file| file.digest.as_ref() == Some(contents))
    }

    fn all_files(&self) -> impl Iterator<Item = &FileFact> {
        [&self.0]
            .into_iter()
            .chain(&self.0.parts)
            .flat_map(|facts| &facts.files)
    }

    /// Whether the compile, or a run that it depends on, read or started this file.
    pub fn has_file(&self, path: &Path) -> bool {
        self.all_files().any(|file| path_of(&file.path) == path)
    }

    /// As `depend_on`, for a run that has only asked whether this one's files exist.
    pub fn depend_on_driver(&mut self, driver: &Self) {
        let first = self.0.parts.len();
        self.depend_on(driver);
        for fact in self.0.parts[first..]
            .iter_mut()
            .flat_map(|part| &mut part.files)
        {
            let own = self
                .0
                .files
                .iter()
                .find(|own| own.path == fact.path && own.digest == fact.digest);
            fact.code = own.and_then(|own| own.code.clone());
        }
    }

    /// Every path of which the snapshot tells whether it exists.
    pub fn revealed_paths(&self) -> Vec<PathBuf> {
        let Facts {
            files,
            folders,
            probes,
            ..
        } = &self.0;
        let probes = probes
            .iter()
            .chain(folders.iter().flat_map(|fact| &fact.present));
        let named = files
            .iter()
            .map(|file| &file.path)
            .chain(probes.map(|probe| &probe.path));
        let mut paths: Vec<PathBuf> = named.map(|path| path_of(path).to_owned()).collect();
        for fact in folders {
            let folder = path_of(&fact.folder);
            let absent = fact
                .absent
                .split(|&byte| byte == 0)
                .filter(|name| !name.is_empty());
            paths.extend(absent.map(|name| folder.join(path_of(name))));
            if fact.listing.is_some() {
                paths.push(folder.to_owned());
            }
        }
        paths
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

impl From<InputSnapshot> for Facts {
    fn from(snapshot: InputSnapshot) -> Self {
        snapshot.0
    }
}
