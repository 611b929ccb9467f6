//! Bytes of any number, such as an object or a tool's messages: in memory while they are few, and else in a
//! temporary file.

use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use parking_lot::Mutex;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use tempfile::SpooledTempFile;

/// The most that is in memory at a time.
const PART_BYTES: u64 = 4 << 20;

/// Longer than any path.
const OVERLAP_BYTES: u64 = 8 << 10;

/// Clones share their bytes. After a write has failed, every read fails.
#[derive(Clone, Debug)]
pub struct Spool(Arc<Mutex<Option<SpooledTempFile>>>);

impl Default for Spool {
    fn default() -> Self {
        Self::with_room(PART_BYTES as usize)
    }
}

impl Spool {
    fn with_room(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Some(SpooledTempFile::new(bytes)))))
    }

    /// For bytes that are in memory anyway.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let spool = Self::with_room(usize::MAX);
        spool.write(None, bytes.as_ref());
        spool
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let spool = Self::default();
        spool.open(|copy| io::copy(&mut fs_err::File::open(path)?, copy))?;
        Ok(spool)
    }

    /// Lends the bytes as a file, from its start.
    pub fn open<T>(
        &self,
        work: impl FnOnce(&mut SpooledTempFile) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut file = self.0.lock();
        let file = file
            .as_mut()
            .ok_or_else(|| io::Error::other("an output does not fit into TMPDIR"))?;
        file.rewind()?;
        work(file)
    }

    fn change(&self, work: impl FnOnce(&mut SpooledTempFile) -> io::Result<()>) {
        if self.open(work).or_log("cannot hold an output").is_none() {
            *self.0.lock() = None;
        }
    }

    /// Writes at the offset, or else at the end.
    pub fn write(&self, offset: Option<u64>, bytes: &[u8]) {
        self.change(|file| {
            file.seek(offset.map_or(SeekFrom::End(0), SeekFrom::Start))?;
            file.write_all(bytes)
        });
    }

    pub fn resize(&self, length: u64) {
        self.change(|file| file.set_len(length));
    }

    pub fn is_empty(&self) -> bool {
        self.read(0, 1).is_ok_and(|start| start.is_empty())
    }

    /// Up to `length` bytes from the offset on.
    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        self.open(|file| {
            let left = file.seek(SeekFrom::End(0))?.saturating_sub(offset);
            let mut bytes = vec![0; left.min(length) as usize];
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes).map(|()| bytes)
        })
    }

    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        self.read(0, u64::MAX)
    }

    fn windows(&self, length: u64) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let windows = (0..).map(move |number| self.read(number * PART_BYTES, length));
        windows.take_while(|window| !window.as_ref().is_ok_and(Vec::is_empty))
    }

    /// The bytes, in parts that fit into memory. Stop at the first error.
    pub fn parts(&self) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        self.windows(PART_BYTES)
    }

    /// Whether `finds` may be true of the bytes. It must look for something that is no longer than a path.
    pub fn may_have(&self, finds: impl Fn(&[u8]) -> bool) -> bool {
        self.windows(PART_BYTES + OVERLAP_BYTES)
            .any(|window| window.map_or(true, |bytes| finds(&bytes)))
    }

    pub fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.open(|file| io::copy(&mut BufReader::with_capacity(64 << 10, file), out).map(drop))
    }

    pub fn digest(&self) -> io::Result<Digest> {
        self.open(|file| Digest::of_reader(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_across_two_parts_of_a_file() {
        let spool = Spool::default();
        spool.write(Some(PART_BYTES - 2), b"/top");
        assert!(spool.may_have(|bytes| bytes.ends_with(b"/top")));
        let parts: Vec<Vec<u8>> = spool.parts().map(Result::unwrap).collect();
        assert_eq!(
            (parts.len(), Digest::of(&parts.concat())),
            (2, spool.digest().unwrap())
        );
    }
}
