//! Bytes of any number, such as an object or a tool's messages: in memory while they are few, and else in a
//! temporary file.

use kfarm_proto::{Digest, StepOutput};
use kfarm_telemetry::OrLog;
use parking_lot::Mutex;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

/// The most that is in memory at a time.
const PART_BYTES: u64 = 4 << 20;

/// A smaller output shares its result's file, which spares a hit a read, and a cluster's quota a file.
const INLINE_BYTES: u64 = 32 << 10;
/// Longer than any path.
const OVERLAP_BYTES: u64 = 8 << 10;

pub trait Contents: Read + Write + Seek {}

impl<T: Read + Write + Seek> Contents for T {}

#[derive(Debug)]
enum Place {
    Memory(Cursor<Vec<u8>>),
    File(File),
    /// A write has failed, so every read does.
    Lost,
}

/// Clones share their bytes.
#[derive(Clone, Debug)]
pub struct Spool(Arc<Mutex<Place>>);

impl Default for Spool {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl Place {
    fn contents(&mut self) -> io::Result<&mut dyn Contents> {
        match self {
            Self::Memory(bytes) => Ok(bytes),
            Self::File(file) => Ok(file),
            Self::Lost => Err(io::Error::other("an output does not fit into TMPDIR")),
        }
    }

    fn make_room(&mut self, length: u64) -> io::Result<()> {
        if let Self::Memory(bytes) = self
            && length > PART_BYTES
        {
            let mut file = tempfile::tempfile()?;
            file.write_all(bytes.get_ref())?;
            *self = Self::File(file);
        }
        Ok(())
    }

    fn write(&mut self, offset: Option<u64>, bytes: &[u8]) -> io::Result<()> {
        let start = self
            .contents()?
            .seek(offset.map_or(SeekFrom::End(0), SeekFrom::Start))?;
        self.make_room(start.saturating_add(bytes.len() as u64))?;
        self.contents()?.seek(SeekFrom::Start(start))?;
        self.contents()?.write_all(bytes)
    }

    fn resize(&mut self, length: u64) -> io::Result<()> {
        self.make_room(length)?;
        match self {
            Self::Memory(bytes) => bytes.get_mut().resize(length as usize, 0),
            Self::File(file) => file.set_len(length)?,
            Self::Lost => {}
        }
        Ok(())
    }
}

impl Spool {
    /// For bytes that are in memory anyway.
    pub fn of(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Arc::new(Mutex::new(Place::Memory(Cursor::new(
            bytes.into(),
        )))))
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut file = fs_err::File::open(path)?;
        let mut place = Place::Memory(Cursor::default());
        place.make_room(file.metadata()?.len())?;
        io::copy(&mut file, place.contents()?)?;
        Ok(Self(Arc::new(Mutex::new(place))))
    }

    /// Lends the bytes as a file, from its start.
    pub fn open<T>(&self, work: impl FnOnce(&mut dyn Contents) -> io::Result<T>) -> io::Result<T> {
        let mut place = self.0.lock();
        place.contents()?.rewind()?;
        work(place.contents()?)
    }

    fn change(&self, work: impl FnOnce(&mut Place) -> io::Result<()>) {
        let mut place = self.0.lock();
        if work(&mut place).or_log("cannot hold an output").is_none() {
            *place = Place::Lost;
        }
    }

    /// Writes at the offset, or else at the end.
    pub fn write(&self, offset: Option<u64>, bytes: &[u8]) {
        self.change(|place| place.write(offset, bytes));
    }

    pub fn resize(&self, length: u64) {
        self.change(|place| place.resize(length));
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
        if let Place::Memory(bytes) = &*self.0.lock() {
            return out.write_all(bytes.get_ref());
        }
        self.parts().try_for_each(|part| out.write_all(&part?))
    }

    /// The bytes as a result holds them. `put` stores a blob. Without it, they are only described.
    pub async fn to_output(
        &self,
        name: &OsStr,
        put: Option<impl AsyncFn(Vec<u8>) -> io::Result<Digest>>,
    ) -> io::Result<StepOutput> {
        let digest = self.digest()?;
        let mut output = StepOutput {
            name: name.as_encoded_bytes().to_vec().into(),
            ..StepOutput::default()
        };
        match put {
            None => {}
            Some(_) if digest.size <= INLINE_BYTES => output.contents = self.to_vec()?.into(),
            Some(put) => {
                for part in self.parts() {
                    output.blobs.push(put(part?).await?);
                }
            }
        }
        output.digest = Some(digest);
        Ok(output)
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
