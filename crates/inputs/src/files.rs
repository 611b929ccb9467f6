//! Reads files in a way that is safe for pipes, and right on a network file system.

use crate::stamp::{FileStamp, boot};
use kfarm_proto::{Digest, Presence};
use kfarm_telemetry::OrLog;
use prost::bytes::Bytes;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn bytes_of(path: impl AsRef<OsStr>) -> Bytes {
    Bytes::copy_from_slice(path.as_ref().as_bytes())
}

pub(crate) fn presence(found: Option<&Metadata>) -> Presence {
    match found {
        Some(found) if found.is_dir() => Presence::Folder,
        Some(_) => Presence::File,
        None => Presence::Missing,
    }
}

/// Whether there is no entry at the path, as opposed to one that cannot be reached.
pub(crate) fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// What is at the path, with links followed, or else `Probe.error`.
pub(crate) fn examine(path: &Path) -> (Option<Metadata>, i32) {
    match path.metadata() {
        Ok(found) => (Some(found), 0),
        Err(error) if error.kind() == ErrorKind::NotFound => (None, 0),
        Err(error) => (None, error.raw_os_error().unwrap_or(-1)),
    }
}

/// Where the link at `path` leads. It is empty if there is no link.
pub(crate) fn link_at(path: &Path) -> Bytes {
    path.read_link().map(bytes_of).unwrap_or_default()
}

/// A stamp that stands for the file's contents on any machine.
///
/// Images of file systems give many files one time, in whole seconds, and two images can agree in
/// all the rest. So such a stamp holds only for one boot, and only on a device of its own, which a
/// loop device or an overlay is not.
pub(crate) fn proof(file: &Metadata) -> Option<u64> {
    const ANONYMOUS_AND_LOOP: [u32; 2] = [0, 7];
    match file.ctime_nsec() {
        0 if ANONYMOUS_AND_LOOP.contains(&rustix::fs::major(file.dev())) => None,
        0 => Some((FileStamp::of(file).hash() ^ boot()?) | 1),
        _ => Some(FileStamp::of(file).hash()),
    }
}

/// Opening a file makes NFS ask its server, which a bare `stat` does not. A pipe is not opened for
/// long.
pub(crate) fn open(path: &Path) -> Option<(File, Metadata)> {
    let file = File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32)
        .open(path)
        .map_err(|error| format!("{}: {error}", path.display()))
        .or_log("cannot open an input")?;
    let metadata = file
        .metadata()
        .or_log("cannot examine an input")
        .filter(Metadata::is_file)?;
    Some((file, metadata))
}

/// Reading through `take` spares the two system calls with which a `File` finds its size.
pub(crate) fn contents(file: &File, metadata: &Metadata) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(metadata.len() as usize + 1)
        .or_log("an input is too large")?;
    file.take(u64::MAX)
        .read_to_end(&mut bytes)
        .or_log("cannot read an input")?;
    Some(bytes)
}

/// A file's contents, or `None` unless it is a regular file that can be read.
pub fn text_of(path: &Path) -> Option<Vec<u8>> {
    // Even a brief open would release a writer that waits at a named pipe.
    if !path.is_file() {
        return None;
    }
    let (file, metadata) = open(path)?;
    contents(&file, &metadata)
}

/// As `text_of`, for a file of any size.
pub fn digest_of(path: &Path) -> Option<Digest> {
    let (file, _) = path.is_file().then(|| open(path))??;
    Digest::of_reader(file).or_log("cannot read an input")
}

/// Whether a regular file starts with these bytes.
pub fn starts_with(path: &Path, magic: &[u8; 4]) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && open(path)
            .is_some_and(|(mut file, _)| file.read_exact(&mut start).is_ok() && start == *magic)
}
