//! Guesses which files a compile reads, without running any part of it.
//!
//! Every name that a text mentions is looked for beside that text, and in every folder that the compiler was given. The
//! guess need not be right: an agent's result is checked against this machine's files, and says what the agent lacked.

use super::listing::Listing;
use crate::files::{path_of, text_of};
use kfarm_compiler::mentions;
use kfarm_proto::{Digest, lexical_path};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A larger file is listed as empty, and a compile that reads it stays here.
const MAX_FILE_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub struct Guess {
    pub is_of_fortran: bool,
    /// The folders to look for names in.
    folders: Vec<PathBuf>,
    names: HashSet<Vec<u8>>,
    /// The files whose contents are sent.
    digests: HashMap<PathBuf, Digest>,
    /// The same by device and inode.
    read: HashMap<(u64, u64), Digest>,
    /// The paths that need only be there.
    ways: HashSet<PathBuf>,
    /// One look into a folder answers for most names.
    entries: HashMap<PathBuf, Option<HashSet<OsString>>>,
    unread: Vec<PathBuf>,
    /// A precompiled header of GCC's among the files, or beside one.
    pub precompiled: Option<PathBuf>,
}

impl Guess {
    /// Lists the path, but no file's contents.
    pub fn add_way(&mut self, path: &Path) {
        self.ways.insert(path.to_owned());
    }

    /// Adds a file with all that it mentions, or a folder to look in.
    pub fn add(&mut self, path: &Path) {
        self.add_way(path);
        if !path.is_dir() {
            self.unread.push(path.to_owned());
        } else if !self.folders.iter().any(|known| known == path) {
            self.folders.push(path.to_owned());
            for name in self.names.clone() {
                self.look_for(&name, path);
            }
        }
        self.read_all();
    }

    pub fn add_name(&mut self, name: &[u8]) {
        self.search_for(name);
        self.read_all();
    }

    /// Adds what a text mentions that is no file of this machine.
    pub fn add_text(&mut self, text: &[u8]) {
        self.follow(text, Path::new("."));
        self.read_all();
    }

    /// Adds a path that an agent has looked at. Merely by asking, it gets no file that a compiler has no reason to read.
    pub fn add_wanted(&mut self, path: &Path) {
        if path.exists() && self.is_within_reach(path) {
            self.add(path)
        } else {
            self.add_way(path)
        }
    }

    fn is_within_reach(&self, path: &Path) -> bool {
        let plain = |path: &Path| {
            lexical_path(&std::path::absolute(Path::new(".").join(path)).unwrap_or_default())
        };
        let wanted = plain(path);
        let is_hidden = |rest: &Path| {
            rest.iter()
                .any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let mut folders = self.folders.iter().chain(self.entries.keys());
        folders.any(|folder| {
            wanted
                .strip_prefix(plain(folder))
                .is_ok_and(|rest| !is_hidden(rest))
        })
    }

    /// `folder` is the working folder, without links.
    pub fn listing(&self, folder: &Path) -> Listing {
        let paths = self.ways.iter().chain(self.digests.keys());
        Listing::of_paths(paths.map(PathBuf::as_path), &self.digests, folder)
    }

    fn has_entry(&mut self, folder: &Path, name: &std::ffi::OsStr) -> bool {
        if !self.entries.contains_key(folder) {
            let listed = Path::new(".").join(folder).read_dir().ok();
            self.entries.insert(
                folder.to_owned(),
                listed.map(|entries| entries.flatten().map(|entry| entry.file_name()).collect()),
            );
        }
        self.entries[folder]
            .as_ref()
            .is_none_or(|entries| entries.contains(name))
    }

    fn look_for(&mut self, name: &[u8], folder: &Path) {
        let name = path_of(name);
        let Some(first) = name.iter().next() else {
            return;
        };
        if name.is_absolute() || first == "." || first == ".." || self.has_entry(folder, first) {
            self.unread.push(folder.join(name));
        }
    }

    fn search_for(&mut self, name: &[u8]) {
        if self.names.insert(name.to_vec()) {
            for at in 0..self.folders.len() {
                self.look_for(name, &self.folders[at].clone());
            }
        }
    }

    fn follow(&mut self, text: &[u8], folder: &Path) {
        if text.iter().take(512).any(|&byte| byte == 0) {
            return;
        }
        let mut names = mentions::of_c(text);
        if self.is_of_fortran {
            names.extend(mentions::of_fortran(text));
        }
        names.sort();
        names.dedup();
        for name in names {
            self.look_for(&name, folder);
            self.search_for(&name);
        }
    }

    fn read_all(&mut self) {
        while let Some(path) = self.unread.pop() {
            if self.digests.contains_key(&path) {
                continue;
            }
            // A way through `..` or a link may come back to a file that has been read, under ever longer paths.
            let Some(found) = path
                .metadata()
                .ok()
                .filter(|found| found.len() <= MAX_FILE_BYTES)
            else {
                continue;
            };
            let folder = path.parent().unwrap_or(&path);
            if let Some(digest) = self.read.get(&(found.dev(), found.ino())) {
                self.digests.insert(path, digest.clone());
                continue;
            }
            let Some(text) = text_of(&path) else { continue };
            let precompiled = path.with_added_extension("gch");
            if self.has_entry(folder, precompiled.file_name().unwrap_or_default())
                && precompiled.exists()
            {
                self.precompiled = Some(precompiled);
            } else if text.starts_with(kfarm_compiler::parts::GCC_PCH_MAGIC) {
                self.precompiled = Some(path.clone());
            }
            self.follow(&text, folder);
            let digest = Digest::of(&text);
            self.read.insert((found.dev(), found.ino()), digest.clone());
            self.digests.insert(path, digest);
        }
    }
}
