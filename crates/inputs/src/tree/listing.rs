//! Lists the files that a snapshot names, with every folder and link on the way to them.

use super::walk::{LastLink, Node, walk};
use crate::files::{bytes_of, path_of};
use kfarm_proto::tree_entry::Kind;
use kfarm_proto::{Digest, Facts, FileTree, TreeEntry};
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The base folder's path in a listing, so that its copies have equal listings.
pub const BASE_STAND_IN: &str = "/kfarm-base";

pub struct Listing {
    pub tree: FileTree,
    /// The working folder and the base folder, as the tree has them.
    pub folder: PathBuf,
    pub base: Option<PathBuf>,
    /// Where this machine has each of the tree's contents. The empty one is not among them.
    pub sources: HashMap<Digest, PathBuf>,
}

struct Lister<'a> {
    /// The base folder, if the tree has it under its stand-in.
    moved_base: Option<&'a Path>,
    folder: PathBuf,
    nodes: BTreeMap<PathBuf, Node>,
    /// For each file, its device and inode.
    inodes: HashMap<PathBuf, (u64, u64)>,
    times: HashMap<PathBuf, u32>,
}

/// The path in a tree that has the base folder under its stand-in.
fn moved(path: &Path, base: &Path) -> PathBuf {
    match path.strip_prefix(base) {
        Ok(rest) => Path::new(BASE_STAND_IN).iter().chain(rest).collect(),
        Err(_) => path.to_owned(),
    }
}

impl<'a> Lister<'a> {
    fn new(folder: &Path, moved_base: Option<&'a Path>) -> Self {
        Self {
            moved_base,
            folder: moved_base.map_or(folder.to_owned(), |base| moved(folder, base)),
            nodes: BTreeMap::new(),
            inodes: HashMap::new(),
            times: HashMap::new(),
        }
    }

    fn on_this_machine(&self, path: &Path) -> PathBuf {
        match (self.moved_base, path.strip_prefix(BASE_STAND_IN)) {
            (Some(base), Ok(rest)) => base.join(rest),
            _ => path.to_owned(),
        }
    }

    fn look(&mut self, path: &Path) -> Node {
        if let Some(known) = self.nodes.get(path) {
            return known.clone();
        }
        let here = self.on_this_machine(path);
        let node = match here.symlink_metadata() {
            Ok(found) if found.is_dir() => Node::Folder,
            Ok(found) if found.is_symlink() => here.read_link().map_or(Node::Missing, Node::Link),
            Ok(found) => {
                self.inodes
                    .insert(path.to_owned(), (found.dev(), found.ino()));
                self.times.insert(path.to_owned(), found.mtime() as u32);
                Node::File
            }
            Err(_) => Node::Missing,
        };
        self.nodes.insert(path.to_owned(), node.clone());
        node
    }

    /// Adds all that is on the way to the path, and returns where it leads.
    fn add(&mut self, path: &Path) -> PathBuf {
        let path = self.folder.join(path);
        walk(&path, LastLink::Follow, |step| self.look(step))
    }

    /// A file whose contents are not among `digests` was only looked for, and is listed as empty.
    fn finish(self, digests: &HashMap<PathBuf, Digest>, base: Option<&Path>) -> Listing {
        let contents: HashMap<_, _> = digests
            .iter()
            .filter_map(|(path, digest)| Some((self.inodes.get(path)?, digest)))
            .collect();
        let mut first_paths = HashMap::new();
        let mut tree = FileTree::default();
        for (path, node) in &self.nodes {
            let kind = match node {
                Node::Missing => continue,
                Node::Folder => None,
                Node::Link(target) => Some(Kind::Link(bytes_of(target))),
                Node::File => {
                    let inode = &self.inodes[path];
                    let first = *first_paths.entry(inode).or_insert(path);
                    Some(match contents.get(inode) {
                        _ if first != path => Kind::Twin(bytes_of(first)),
                        Some(&digest) => Kind::File(digest.clone()),
                        None => Kind::File(Digest::of(b"")),
                    })
                }
            };
            let path = bytes_of(path);
            tree.entries.push(TreeEntry {
                path,
                kind,
                modified: None,
            });
        }
        let sources = digests
            .iter()
            .map(|(path, digest)| (digest.clone(), self.on_this_machine(path)));
        Listing {
            tree,
            sources: sources.collect(),
            base: self
                .moved_base
                .and(Some(Path::new(BASE_STAND_IN)))
                .or(base)
                .map(Path::to_owned),
            folder: self.folder,
        }
    }
}

impl Listing {
    /// Lists the paths under their own names. Each file gets its time, and the contents that `digests` has for it.
    pub(crate) fn of_paths<'a>(
        paths: impl Iterator<Item = &'a Path>,
        digests: &HashMap<PathBuf, Digest>,
        folder: &Path,
    ) -> Self {
        let mut lister = Lister::new(folder, None);
        let mut contents = HashMap::new();
        for path in paths {
            let end = lister.add(path);
            contents.extend(digests.get(path).map(|digest| (end, digest.clone())));
        }
        let times = std::mem::take(&mut lister.times);
        let mut listing = lister.finish(&contents, None);
        for entry in &mut listing.tree.entries {
            entry.modified = times.get(path_of(&entry.path)).copied();
        }
        listing
    }

    /// Lists what the facts name, and the files of `more`. `folder` must have no link in it.
    pub fn of(
        facts: &Facts,
        more: &[(PathBuf, Digest)],
        folder: &Path,
        base: Option<&Path>,
    ) -> Self {
        let read = facts.files.iter();
        let mut paths: Vec<(&Path, Option<&Digest>)> = read
            .map(|file| (path_of(&file.path), file.digest.as_ref()))
            .chain(
                more.iter()
                    .map(|(path, digest)| (path.as_path(), Some(digest))),
            )
            .collect();
        let entries = facts.folders.iter().flat_map(|fact| &fact.present);
        let probed = facts.probes.iter().chain(entries).map(|probe| &probe.path);
        let searched = facts.folders.iter().map(|fact| &fact.folder);
        paths.extend(probed.chain(searched).map(|path| (path_of(path), None)));
        // A device pass may be given `/dev/null` as its source, and then looks at that one's folder.
        paths.extend([".", "/dev"].map(|path| (Path::new(path), None)));

        let list = |moved_base| {
            let mut lister = Lister::new(folder, moved_base);
            let ends = Vec::from_iter(paths.iter().map(|(path, _)| lister.add(path)));
            (lister, ends)
        };
        let (mut lister, mut ends) = list(None);
        if let Some(base) = base.filter(|base| folder.starts_with(base)) {
            // The move must change no path's meaning, as it does for an absolute one into the base.
            let (portable, moved_ends) = list(Some(base));
            if ends
                .iter()
                .map(|end| moved(end, base))
                .eq(moved_ends.clone())
            {
                (lister, ends) = (portable, moved_ends);
            }
        }
        let digests = ends
            .into_iter()
            .zip(&paths)
            .filter_map(|(end, (_, digest))| Some((end, (*digest)?.clone())));
        lister.finish(&digests.collect(), base)
    }
}
