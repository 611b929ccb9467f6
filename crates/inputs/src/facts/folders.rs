//! Says what is at many paths with few system calls, by reading each folder once.

use kfarm_proto::Presence;
use rustix::fs::{Mode, OFlags, RawDir};
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::path::{Component, Path, PathBuf};

/// So few names are quicker to look up one by one than a folder is to read.
const FEW: usize = 64;

pub(super) fn presence(path: &Path) -> Presence {
    match path.metadata() {
        Ok(found) if found.is_dir() => Presence::Folder,
        Ok(_) => Presence::File,
        Err(_) => Presence::Missing,
    }
}

/// Those of the sorted names that the folder has an entry for.
pub(super) fn present<'n>(folder: &Path, names: &[&'n [u8]]) -> Vec<&'n [u8]> {
    let listed = || {
        let opened =
            rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let (mut entries, mut found) = (RawDir::new(opened, &mut buffer), Vec::new());
        while let Some(entry) = entries.next() {
            found.extend(
                names
                    .binary_search(&entry.ok()?.file_name().to_bytes())
                    .map(|at| names[at]),
            );
        }
        Some(found)
    };
    let one_by_one = || {
        names
            .iter()
            .copied()
            .filter(|name| {
                folder
                    .join(super::files::path_of(name))
                    .symlink_metadata()
                    .is_ok()
            })
            .collect()
    };
    (names.len() > FEW)
        .then(listed)
        .flatten()
        .unwrap_or_else(one_by_one)
}

/// What decides that a header is, or is not, at a path.
pub(super) enum Evidence {
    /// The folder has no entry of the name.
    Absent(PathBuf, OsString),
    Probe(PathBuf, Presence),
}

pub(super) struct Folders<'a> {
    base: &'a Path,
    /// `None` for one that cannot be read.
    listings: HashMap<PathBuf, Option<HashSet<OsString>>>,
    presences: HashMap<PathBuf, Presence>,
}

impl<'a> Folders<'a> {
    pub fn new(base: &'a Path) -> Self {
        Self {
            base,
            listings: HashMap::new(),
            presences: HashMap::new(),
        }
    }

    fn has_entry(&self, folder: &Path, name: &OsStr) -> bool {
        match self.listings.get(folder) {
            Some(Some(listing)) => listing.contains(name),
            _ => self.base.join(folder).join(name).symlink_metadata().is_ok(),
        }
    }

    fn read(&mut self, folder: &Path) {
        if !self.listings.contains_key(folder) {
            let entries = std::fs::read_dir(self.base.join(folder)).ok();
            let names = entries
                .and_then(|entries| entries.map(|entry| Some(entry.ok()?.file_name())).collect());
            self.listings.insert(folder.to_owned(), names);
        }
    }

    fn presence(&mut self, path: &Path) -> Presence {
        if let Some(&known) = self.presences.get(path) {
            return known;
        }
        *self
            .presences
            .entry(path.to_owned())
            .or_insert(presence(&self.base.join(path)))
    }

    /// Follows `name` from `folder` as far as it leads. One missing folder so answers for every
    /// header in it.
    pub fn look_up(&mut self, folder: &Path, name: &Path) -> Evidence {
        let mut path = folder.to_owned();
        for part in name.components() {
            match (self.presence(&path), part) {
                (Presence::Folder, Component::Normal(entry)) => {
                    self.read(&path);
                    if !self.has_entry(&path, entry) {
                        return Evidence::Absent(path, entry.to_owned());
                    }
                }
                (Presence::Folder, _) | (_, Component::RootDir) => {}
                (other, _) => return Evidence::Probe(path, other),
            }
            path.push(part);
        }
        let found = self.presence(&path);
        Evidence::Probe(path, found)
    }
}
