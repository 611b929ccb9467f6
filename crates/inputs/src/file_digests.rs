//! Remembers the digests of large files, so that a compiler is hashed once and not at every
//! compile.

use crate::stamp::FileStamp;
use kfarm_cache::{Area, DiskCache};
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};
use tracing::debug;

/// A smaller file is as quick to hash as its digest is to look up.
pub(crate) const LARGE_FILE_BYTES: u64 = 256 << 10;

/// File times are coarse: a file this fresh could change again and keep its stamp.
const SETTLING_SECONDS: i64 = 2;

/// The digest of a file's contents. The file is read only if it changed since `cache` was last
/// asked.
pub async fn file_digest(cache: Option<&DiskCache>, path: &Path) -> io::Result<Digest> {
    let file = File::open(path)?;
    let before = file.metadata()?;
    let key = FileStamp::of(&before).record_key(path);
    if let Some(cache) = cache
        && let Some(known) = cache.read_record(Area::Tools, &key).await
    {
        return Ok(known);
    }

    debug!("hashing {}, whose digest is not cached", path.display());
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_secs() as i64);
    let (digest, after) =
        tokio::task::spawn_blocking(move || (Digest::of_reader(&file), file.metadata())).await?;
    let digest = digest?;

    if let Some(cache) = cache
        && now - before.ctime() > SETTLING_SECONDS
        && FileStamp::of(&after?) == FileStamp::of(&before)
    {
        cache
            .write_record(Area::Tools, &key, &digest)
            .await
            .or_log("cannot keep a file's digest");
    }
    Ok(digest)
}
