//! Reads files in a way that is safe for pipes, and right on a network file system.

use crate::stamp::FileStamp;
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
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

/// A stamp that stands for the file's contents on any machine.
///
/// Images of file systems give many files one time, in whole seconds, and two images can agree in
/// all the rest. So such a stamp holds only for one boot, and only on a device of its own, which a
/// loop device or an overlay is not.
pub(super) fn proof(file: &Metadata) -> Option<u64> {
    const ANONYMOUS_AND_LOOP: [u32; 2] = [0, 7];
    static BOOT: LazyLock<Option<u64>> = LazyLock::new(|| {
        u64::from_str_radix(
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .ok()?
                .replace('-', "")
                .get(..16)?,
            16,
        )
        .ok()
    });
    match file.ctime_nsec() {
        0 if ANONYMOUS_AND_LOOP.contains(&rustix::fs::major(file.dev())) => None,
        0 => Some((FileStamp::of(file).hash() ^ (*BOOT)?) | 1),
        _ => Some(FileStamp::of(file).hash()),
    }
}

/// Opening a file makes NFS ask its server, which a bare `stat` does not. A pipe is not opened for
/// long.
pub(super) fn open(path: &Path) -> Option<(File, Metadata)> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32)
        .open(path)
        .map_err(|error| format!("{}: {error}", path.display()))
        .or_log("cannot open an input")?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    Some((file, metadata))
}

/// Reading through `take` spares the two system calls with which a `File` finds its size.
pub(super) fn contents((file, metadata): (File, Metadata)) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(metadata.len() as usize + 1)
        .or_log("an input is too large")?;
    file.take(u64::MAX)
        .read_to_end(&mut bytes)
        .or_log("cannot read an input")
        .map(|_| bytes)
}

/// A file's contents, or `None` unless it is a regular file that can be read.
pub fn text_of(path: &Path) -> Option<Vec<u8>> {
    contents(open(path)?)
}

pub fn digest_of(path: &Path) -> Option<Digest> {
    Some(Digest::of(&text_of(path)?))
}
