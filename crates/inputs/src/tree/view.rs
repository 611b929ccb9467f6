//! A client's files in a folder of this machine, and the way to each from the client's own path.

use super::walk::{LastLink, Node, walk};
use crate::files::path_of;
use kfarm_cache::Store;
use kfarm_proto::tree_entry::Kind;
use kfarm_proto::{Digest, Failure, FailureKind, FileTree, TreeEntry};
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

const MAX_ENTRIES: usize = 50_000;
const MAX_BYTES: u64 = 512 << 20;

/// A tool needs these of the machine that it runs on. They tell nothing of that machine's files.
const OWN_TO_THE_MACHINE: [&str; 6] = [
    "/dev/null",
    "/dev/urandom",
    "/proc/self/exe",
    "/proc/self/fd",
    "/sys/kernel/mm/transparent_hugepage/enabled",
    "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size",
];

#[derive(Debug)]
pub struct View {
    /// The folder that stands for the client's `/`.
    root: PathBuf,
    nodes: HashMap<PathBuf, Node>,
    /// The client's path for each program that this machine has at another.
    pub programs: HashMap<PathBuf, PathBuf>,
    /// This machine's copy of each of the client's files that a tool may start.
    pub helpers: HashMap<PathBuf, PathBuf>,
}

/// The blobs that a tree needs, if it is within the limits.
pub fn contents_of(tree: &FileTree) -> Result<Vec<Digest>, Failure> {
    let mut digests = Vec::new();
    let mut bytes: u64 = 0;
    for entry in &tree.entries {
        if let Some(Kind::File(digest)) = &entry.kind {
            bytes = bytes.saturating_add(digest.size);
            digests.push(digest.clone());
        }
    }
    if tree.entries.len() > MAX_ENTRIES || bytes > MAX_BYTES {
        let message = format!(
            "a source's files may be {MAX_ENTRIES} entries and {} MiB",
            MAX_BYTES >> 20
        );
        return Err(Failure::new(FailureKind::OverLimit, message));
    }
    Ok(digests)
}

/// Whether the path is the folder, or names an entry in it.
fn is_at_or_in(path: &Path, folder: &Path) -> bool {
    path == folder || path.parent() == Some(folder) && path.file_name().is_some()
}

fn write(place: &Path, contents: &[u8], modified: Option<u32>) -> io::Result<()> {
    let mut file = fs_err::File::create(place)?;
    file.write_all(contents)?;
    modified.map_or(Ok(()), |seconds| {
        file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds.into()))
    })
}

impl View {
    /// Writes the tree into `root`, which must not exist. `store` has its contents.
    pub async fn unpack(tree: &FileTree, store: &Store, root: PathBuf) -> Result<Self, Failure> {
        let mut view = Self {
            root,
            nodes: HashMap::from([("/".into(), Node::Folder)]),
            programs: HashMap::new(),
            helpers: HashMap::new(),
        };
        for entry in &tree.entries {
            view.add(entry)?;
        }
        fs_err::create_dir(&view.root)?;
        for entry in &tree.entries {
            let path = path_of(&entry.path);
            let place = view.place_of(path);
            let made = match &entry.kind {
                None => fs_err::create_dir(place),
                Some(Kind::File(digest)) => {
                    write(&place, &store.blob(Some(digest)).await?, entry.modified)
                }
                Some(Kind::Twin(first)) => fs_err::hard_link(view.place_of(path_of(first)), place),
                // The kernel follows a link at a path's end, so each leads straight to its place.
                Some(Kind::Link(_)) => {
                    fs_err::os::unix::fs::symlink(view.place_of(&view.real_path(path)), place)
                }
            };
            made?;
        }
        Ok(view)
    }

    /// Accepts only an entry that is new in a folder of the tree, so that none is written outside.
    fn add(&mut self, entry: &TreeEntry) -> Result<(), Failure> {
        let path = path_of(&entry.path);
        let node = match &entry.kind {
            None => Node::Folder,
            Some(Kind::File(_)) => Node::File,
            Some(Kind::Link(target)) => Node::Link(path_of(target).to_owned()),
            Some(Kind::Twin(first)) => self.look(path_of(first)),
        };
        let is_sound = matches!(path.components().next_back(), Some(Component::Normal(_)))
            && matches!(
                path.parent().map(|folder| self.look(folder)),
                Some(Node::Folder)
            )
            && matches!(self.look(path), Node::Missing)
            && (matches!(node, Node::File) || !matches!(entry.kind, Some(Kind::Twin(_))));
        if !is_sound {
            return Err(Failure::invalid(format!(
                "the sent files cannot have the entry {}",
                path.display()
            )));
        }
        self.nodes.insert(path.to_owned(), node);
        Ok(())
    }

    fn look(&self, path: &Path) -> Node {
        self.nodes.get(path).cloned().unwrap_or(Node::Missing)
    }

    fn place_of(&self, real_path: &Path) -> PathBuf {
        self.root
            .join(real_path.strip_prefix("/").unwrap_or(real_path))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A client's absolute path without links, as the client would find it.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        walk(path, LastLink::Follow, |step| self.look(step))
    }

    /// The path on this machine for a client's absolute path. It is always in the root.
    pub fn reach(&self, path: &Path) -> PathBuf {
        self.place_of(&walk(path, LastLink::Keep, |step| self.look(step)))
    }

    /// The client's path for one on this machine.
    pub fn path_of(&self, place: &Path) -> Option<PathBuf> {
        let inside = place
            .strip_prefix(&self.root)
            .map(|rest| Path::new("/").iter().chain(rest).collect());
        inside.ok().or_else(|| self.programs.get(place).cloned())
    }

    /// The text of the client's link at an absolute path.
    pub(crate) fn link_at(&self, path: &Path) -> Option<PathBuf> {
        match self.look(&walk(path, LastLink::Keep, |step| self.look(step))) {
            Node::Link(target) => Some(target),
            _ => None,
        }
    }

    /// Whether a tool gets this machine's file for the path. `scratch` holds the tool's outputs.
    pub(crate) fn lets_through(path: &Path, scratch: Option<&Path>) -> bool {
        OWN_TO_THE_MACHINE.iter().any(|own| path == Path::new(own))
            || is_at_or_in(path, Path::new("/proc/self/fd"))
            || scratch.is_some_and(|scratch| is_at_or_in(path, scratch))
    }
}
