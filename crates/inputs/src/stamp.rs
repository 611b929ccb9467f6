//! The one test of whether a file has changed that does not read the file.

use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

/// A file's identity, size and times. Any write changes it, since the change time cannot be set
/// back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    device: u64,
    inode: u64,
    size: u64,
    /// Seconds and nanoseconds of the modification time, and then of the change time.
    times: [i64; 4],
}

impl FileStamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            times: [
                file.mtime(),
                file.mtime_nsec(),
                file.ctime(),
                file.ctime_nsec(),
            ],
        }
    }

    /// The stamp of what is at a path, or `None` if nothing is.
    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    /// The stamp as a stored record holds it. It is never 0, which stands for no file.
    pub fn hash(self) -> u64 {
        let words = [self.device, self.inode, self.size]
            .into_iter()
            .chain(self.times.map(|time| time as u64));
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        Digest::of(&bytes)
            .hash
            .first_chunk()
            .map_or(1, |first| u64::from_le_bytes(*first) | 1)
    }

    /// The name of a stored record about the file at `path` in this state.
    pub(crate) fn record_key(self, path: &Path) -> Digest {
        Digest::of(format!("{path:?} {self:?}").as_bytes())
    }
}

/// A number that is new at each start of each machine.
pub(crate) fn boot() -> Option<u64> {
    static BOOT: LazyLock<Option<u64>> = LazyLock::new(|| {
        let id =
            fs_err::read("/proc/sys/kernel/random/boot_id").or_log("cannot identify this boot")?;
        Digest::of(&id)
            .hash
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes)
    });
    *BOOT
}
