//! A blob as it is stored and sent: one zstd frame.

use bytes::Bytes;
use kfarm_proto::Digest;
use std::io;

const LEVEL: i32 = 1;

/// Work on less than this is quicker than a hand-over to another thread.
const SMALL: u64 = 16 << 10;

#[derive(Clone, Debug)]
pub struct Packed {
    /// What the contents should be.
    pub digest: Digest,
    pub frame: Bytes,
}

async fn sized<T: Send + 'static>(size: u64, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    if size < SMALL { Ok(work()) } else { crate::blocking::blocking(work).await }
}

impl Packed {
    pub async fn new(digest: Digest, contents: Bytes) -> io::Result<Self> {
        let frame = sized(digest.size, move || zstd::bulk::compress(&contents, LEVEL)).await??;
        Ok(Self { digest, frame: frame.into() })
    }

    /// No frame for this many bytes is longer.
    pub fn longest_frame(size: u64) -> u64 {
        size.saturating_add(size / 128).saturating_add(1024)
    }

    /// The contents, if they match the digest. No frame can make it read past the digest's size.
    pub async fn unpack(&self) -> Option<Bytes> {
        let Self { digest, frame } = self.clone();
        let work = move || {
            let mut contents = Vec::new();
            contents.try_reserve_exact(digest.size.try_into().ok()?).ok()?;
            zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(&frame, &mut contents).ok()?;
            (Digest::of(&contents) == digest).then(|| contents.into())
        };
        sized(self.digest.size, work).await.ok()?
    }
}
