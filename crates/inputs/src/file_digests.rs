//! Remembers the digests of large files, so that a compiler is hashed once and not at every
//! compile.

use crate::stamp::FileStamp;
use kfarm_cache::{Area, DiskCache};
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tracing::debug;

/// A smaller file is as quick to hash as its digest is to look up.
pub(crate) const LARGE_FILE_BYTES: u64 = 256 << 10;

/// File times are coarse: a file this fresh could change again and keep its stamp.
const SETTLING_SECONDS: i64 = 2;

const LONGEST_WAIT_MILLIS: u32 = 200;

/// The digest of a file's contents. The file is read only if it changed since `cache` was last
/// asked.
pub async fn file_digest(cache: Option<&DiskCache>, path: &Path) -> io::Result<Digest> {
    let file = File::open(path)?;
    let before = file.metadata()?;
    let key = FileStamp::of(&before).record_key(path);
    // The launchers of a parallel build all come to a new compiler at once. One hashes it, and the others wait a while.
    for _ in 0..LONGEST_WAIT_MILLIS {
        let Some(cache) = cache else { break };
        if let Some(known) = cache.read_record(Area::Tools, &key).await {
            return Ok(known);
        }
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    debug!("hashing {}, whose digest is not cached", path.display());
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_secs() as i64);
    let (digest, file) =
        tokio::task::spawn_blocking(move || (Digest::of_reader(&file), file)).await?;
    let digest = digest?;

    if let Some(cache) = cache
        && now - before.ctime() > SETTLING_SECONDS
        && FileStamp::of(&file.metadata()?) == FileStamp::of(&before)
    {
        cache
            .write_record(Area::Tools, &key, &digest)
            .await
            .or_log("cannot keep a file's digest");
    }
    Ok(digest)
}
