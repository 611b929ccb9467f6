//! The cache folder: `v1/<area>/<first two digits>/<digest>`.
//!
//! An entry appears by rename, so readers see all of it or none. It is not synced: an entry torn by a power cut
//! fails its check, which makes it a miss.

use bytes::Bytes;
use kfarm_proto::Digest;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The version of the layout and of the entries' encoding. Each version has its own subfolder.
pub const FORMAT: u32 = 1;

const COMPRESSION_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Area {
    /// One zstd frame each, named by the digest of what it holds.
    Blobs,
    /// `ActionResult` records, named by the action's digest.
    Results,
    /// `Digest` records of large tools, named by the digest of their path and times.
    Tools,
}

#[derive(Clone, Debug)]
pub struct Directory {
    root: PathBuf,
}

impl Directory {
    pub fn new(folder: &Path) -> Self {
        Self { root: folder.join(format!("v{FORMAT}")) }
    }

    /// Fails as a write to the cache would.
    pub fn check_writable(&self) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        tempfile::NamedTempFile::new_in(&self.root)?.write_all(&[0; 4096])
    }

    fn path(&self, area: Area, key: &Digest) -> PathBuf {
        let area = match area {
            Area::Blobs => "blobs",
            Area::Results => "results",
            Area::Tools => "tools",
        };
        let name = key.to_string();
        self.root.join(area).join(&name[..2]).join(name)
    }

    fn write(&self, area: Area, key: &Digest, contents: &[u8]) -> io::Result<()> {
        let path = self.path(area, key);
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder)?;
        // The umask decides who else can read it.
        let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(contents)?;
        file.persist(path)?;
        Ok(())
    }

    pub(crate) fn read_blob(&self, digest: &Digest) -> Option<Bytes> {
        let decoder = zstd::Decoder::new(fs::File::open(self.path(Area::Blobs, digest)).ok()?).ok()?;
        let mut contents = Vec::new();
        decoder.take(digest.size).read_to_end(&mut contents).ok()?;
        (Digest::of(&contents) == *digest).then(|| contents.into())
    }

    pub(crate) fn write_blob(&self, digest: &Digest, contents: &[u8]) -> io::Result<()> {
        self.write(Area::Blobs, digest, &zstd::bulk::compress(contents, COMPRESSION_LEVEL)?)
    }

    pub(crate) fn read_record<M: prost::Message + Default>(&self, area: Area, key: &Digest) -> Option<M> {
        let contents = fs::read(self.path(area, key)).ok()?;
        let (sum, body) = contents.split_at_checked(blake3::OUT_LEN)?;
        (checksum(key, body) == *sum).then(|| M::decode(body).ok())?
    }

    pub(crate) fn write_record(&self, area: Area, key: &Digest, record: &impl prost::Message) -> io::Result<()> {
        let body = record.encode_to_vec();
        self.write(area, key, &[checksum(key, &body).as_bytes(), &body[..]].concat())
    }
}

/// Covers the key too, so that a sound record under the wrong name is a miss.
fn checksum(key: &Digest, body: &[u8]) -> blake3::Hash {
    blake3::Hasher::new().update(key.to_string().as_bytes()).update(b"\n").update(body).finalize()
}
