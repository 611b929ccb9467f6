//! What a compile saw of the file system, in a form that any machine can check against its own.
//!
//! Equal files are not enough: a header that did not exist then may now shadow another, or answer `__has_include`.

mod directives;
mod folders;
mod gather;

pub use gather::Start;
pub(crate) use gather::gather;

use kfarm_proto::{Digest, Facts, FileFact, FolderFact, Presence, Probe};
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Changes whenever the file does, since the change time cannot be set back. Never 0.
pub fn stamp(file: &Metadata) -> u64 {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(|time| time as u64);
    let words = [file.dev(), file.ino(), file.len()].into_iter().chain(times);
    let hash = Digest::of(&words.flat_map(u64::to_le_bytes).collect::<Vec<u8>>()).hash;
    hash.first_chunk().map_or(1, |first| u64::from_le_bytes(*first) | 1)
}

/// A stamp that stands for the file's contents on any machine.
///
/// Images of file systems give many files one time, in whole seconds, and two images can agree in all the rest. So such
/// a stamp holds only for one boot, and only on a device of its own, which a loop device or an overlay is not.
fn proof(file: &Metadata) -> Option<u64> {
    const ANONYMOUS_AND_LOOP: [u32; 2] = [0, 7];
    static BOOT: LazyLock<Option<u64>> = LazyLock::new(|| {
        u64::from_str_radix(
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.replace('-', "").get(..16)?,
            16,
        )
        .ok()
    });
    match file.ctime_nsec() {
        0 if ANONYMOUS_AND_LOOP.contains(&rustix::fs::major(file.dev())) => None,
        0 => Some((stamp(file) ^ (*BOOT)?) | 1),
        _ => Some(stamp(file)),
    }
}

/// Opening a file makes NFS ask its server, which a bare `stat` does not. A pipe is not opened for long.
fn open(path: &Path) -> Option<(File, Metadata)> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path).ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    Some((file, metadata))
}

/// Reading through `take` spares the two system calls with which a `File` finds its size.
fn contents((file, metadata): (File, Metadata)) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(metadata.len() as usize + 1).ok()?;
    file.take(u64::MAX).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// `None` unless it is a regular file.
pub fn text_of(path: &Path) -> Option<Vec<u8>> {
    contents(open(path)?)
}

pub fn digest_of(path: &Path) -> Option<Digest> {
    Some(Digest::of(&text_of(path)?))
}

/// The device and the inode, each cut to 32 bits as in a kernel's name.
fn inode(file: &Metadata) -> u64 {
    file.dev() << 32 | u64::from(file.ino() as u32)
}

/// For an output that holds clang's own names of kernels, and so is not that of a copy of the files.
pub(crate) fn add_inodes(facts: &mut Facts, folder: &Path) {
    for fact in &mut facts.files {
        fact.inode = folder.join(path_of(&fact.path)).metadata().map_or(u64::MAX, |file| inode(&file));
    }
}

fn file_change(fact: &FileFact, folder: &Path) -> Option<String> {
    let name = path_of(&fact.path);
    let Some((file, metadata)) = open(&folder.join(name)) else { return Some(format!("{} is gone", name.display())) };
    if ![0, inode(&metadata)].contains(&fact.inode) {
        return Some(format!("{} has another inode, which the names in a profile hold", name.display()));
    }
    let is_same = proof(&metadata) == Some(fact.stamp)
        || contents((file, metadata)).map(|bytes| Digest::of(&bytes)) == fact.digest;
    (!is_same).then(|| format!("{} changed", name.display()))
}

fn appeared(path: &Path) -> String {
    format!("{} has appeared where clang looks for a header", path.display())
}

fn probe_change(probe: &Probe, folder: &Path) -> Option<String> {
    let name = path_of(&probe.path);
    match (probe.presence(), folders::presence(&folder.join(name))) {
        (then, now) if then == now => None,
        (Presence::Missing, _) | (_, Presence::File) => Some(appeared(name)),
        _ => Some(format!("{} is gone from where clang looks for a header", name.display())),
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
    let names: Vec<&[u8]> = fact.absent.split(|&byte| byte == 0).filter(|name| !name.is_empty()).collect();
    let new =
        folders::present(&folder.join(place), &names).into_iter().map(|name| appeared(&place.join(path_of(name))));
    new.chain(fact.present.iter().filter_map(|probe| probe_change(probe, folder))).collect()
}

/// Each fact that no longer holds, in words. Relative paths start from `folder`.
pub fn changes<'a>(facts: &'a Facts, folder: &'a Path) -> impl Iterator<Item = String> + 'a {
    let files = facts.files.iter().filter_map(|fact| file_change(fact, folder));
    let probes = facts.probes.iter().filter_map(|probe| probe_change(probe, folder));
    files.chain(probes).chain(facts.folders.iter().flat_map(|fact| folder_changes(fact, folder)))
}

pub fn hold(facts: &Facts, folder: &Path) -> bool {
    changes(facts, folder).next().is_none()
}
