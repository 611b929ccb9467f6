//! Checks the facts of a compile against the files as they are now.

use super::files::{contents, open, path_of, proof};
use super::folders;
use kfarm_proto::{Digest, Facts, FileFact, FolderFact, Presence, Probe};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The device and the inode, each cut to 32 bits as in a kernel's name.
fn inode(file: &Metadata) -> u64 {
    file.dev() << 32 | u64::from(file.ino() as u32)
}

/// For an output that holds clang's own names of kernels, and so is not that of a copy of the
/// files.
pub(crate) fn add_inodes(facts: &mut Facts, folder: &Path) {
    for fact in &mut facts.files {
        fact.inode = folder
            .join(path_of(&fact.path))
            .metadata()
            .map_or(u64::MAX, |file| inode(&file));
    }
}

fn file_change(fact: &FileFact, folder: &Path) -> Option<String> {
    let name = path_of(&fact.path);
    let Some((file, metadata)) = open(&folder.join(name)) else {
        return Some(format!("{} is gone", name.display()));
    };
    if ![0, inode(&metadata)].contains(&fact.inode) {
        return Some(format!(
            "{} has another inode, which the names in a profile hold",
            name.display()
        ));
    }
    let is_same = proof(&metadata) == Some(fact.stamp)
        || contents((file, metadata)).map(|bytes| Digest::of(&bytes)) == fact.digest;
    (!is_same).then(|| format!("{} changed", name.display()))
}

fn appeared(path: &Path) -> String {
    format!(
        "{} has appeared where clang looks for a header",
        path.display()
    )
}

fn probe_change(probe: &Probe, folder: &Path) -> Option<String> {
    let name = path_of(&probe.path);
    match (probe.presence(), folders::presence(&folder.join(name))) {
        (then, now) if then == now => None,
        (Presence::Missing, _) | (_, Presence::File) => Some(appeared(name)),
        _ => Some(format!(
            "{} is gone from where clang looks for a header",
            name.display()
        )),
    }
}

fn folder_changes(fact: &FolderFact, folder: &Path) -> Vec<String> {
    let place = path_of(&fact.folder);
    if File::open(folder.join(place).join("."))
        .and_then(|opened| opened.metadata())
        .is_ok_and(|now| proof(&now) == Some(fact.stamp))
    {
        return Vec::new();
    }
    let names: Vec<&[u8]> = fact
        .absent
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .collect();
    let new = folders::present(&folder.join(place), &names)
        .into_iter()
        .map(|name| appeared(&place.join(path_of(name))));
    new.chain(
        fact.present
            .iter()
            .filter_map(|probe| probe_change(probe, folder)),
    )
    .collect()
}

/// Each fact that no longer holds, in words. Relative paths start from `folder`.
pub fn changes<'a>(facts: &'a Facts, folder: &'a Path) -> impl Iterator<Item = String> + 'a {
    let files = facts
        .files
        .iter()
        .filter_map(|fact| file_change(fact, folder));
    let probes = facts
        .probes
        .iter()
        .filter_map(|probe| probe_change(probe, folder));
    files.chain(probes).chain(
        facts
            .folders
            .iter()
            .flat_map(|fact| folder_changes(fact, folder)),
    )
}
