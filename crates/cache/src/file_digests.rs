//! Remembers the digests of large files, so that a compiler is hashed once and not at every compile.

use crate::disk_cache::{Area, DiskCache};
use kfarm_proto::Digest;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// File times are coarse: a file this fresh could change again and keep them.
const SETTLING_SECONDS: i64 = 2;

/// Unlike the modification time, the change time cannot be set back.
fn identity(path: &Path, file: &Metadata) -> Digest {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Digest::of(format!("{path:?} {} {} {} {times:?}", file.dev(), file.ino(), file.len()).as_bytes())
}

/// The digest of a file's contents. The file is read only if it changed since `cache` was last asked about it.
pub async fn file_digest(cache: Option<&DiskCache>, path: &Path) -> io::Result<Digest> {
    let file = File::open(path)?;
    let before = file.metadata()?;
    let key = identity(path, &before);
    if let Some(cache) = cache
        && let Some(known) = cache.read_record(Area::Tools, &key).await
    {
        return Ok(known);
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64);
    let (digest, after) = tokio::task::spawn_blocking(move || (Digest::of_reader(&file), file.metadata())).await?;
    let digest = digest?;
    if let Some(cache) = cache
        && now - before.ctime() > SETTLING_SECONDS
        && identity(path, &after?) == key
    {
        // Without the record, the next compile hashes the file again.
        let _ = cache.write_record(Area::Tools, &key, &digest).await;
    }
    Ok(digest)
}
