//! A blob as it is stored and sent: one zstd frame.

use bytes::Bytes;
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::io;

const LEVEL: i32 = 1;

/// No more than this is read from a shared store, or written to one, under one key.
pub(crate) const MAX_ENTRY_BYTES: u64 = 60 << 20;

/// Work on less than this is quicker than a hand-over to another thread.
const SMALL: u64 = 16 << 10;

#[derive(Clone, Debug)]
pub struct Packed {
    /// What the contents should be.
    pub digest: Digest,
    pub frame: Bytes,
}

async fn sized<T: Send + 'static>(
    size: u64,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    if size < SMALL {
        Ok(work())
    } else {
        crate::blocking::blocking(work).await
    }
}

impl Packed {
    pub async fn new(digest: Digest, contents: Bytes) -> io::Result<Self> {
        let frame = sized(digest.size, move || zstd::bulk::compress(&contents, LEVEL)).await??;
        Ok(Self {
            digest,
            frame: frame.into(),
        })
    }

    /// No frame for this many bytes is longer.
    pub fn longest_frame(size: u64) -> u64 {
        size.saturating_add(size / 128).saturating_add(1024)
    }

    /// The contents, if they match the digest.
    pub async fn unpack(&self) -> Option<Bytes> {
        let blob = self.clone();
        let unpacked = sized(self.digest.size, move || blob.decompress())
            .await
            .flatten();
        unpacked.or_log("cannot unpack a blob")
    }

    /// No frame can make this read past the digest's size.
    fn decompress(&self) -> io::Result<Bytes> {
        let mut contents = Vec::new();
        contents.try_reserve_exact(self.digest.size.try_into().map_err(io::Error::other)?)?;
        zstd::bulk::Decompressor::new()?.decompress_to_buffer(&self.frame, &mut contents)?;
        if Digest::of(&contents) != self.digest {
            return Err(io::Error::other("the contents do not match the digest"));
        }
        Ok(contents.into())
    }
}
