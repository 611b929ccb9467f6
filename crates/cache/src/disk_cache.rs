//! Checked blobs and records on a backend: `v1/<area>/<first two digits>/<digest>`.

use crate::backend::{Directory, StorageBackend};
use crate::checksum::{seal, unseal};
use crate::packed::Packed;
use crate::usage::Growth;
use bytes::Bytes;
use kfarm_proto::{Digest, VERSIONS};
use kfarm_telemetry::OrLog;
use parking_lot::Mutex;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// The folder that holds every entry.
pub(crate) fn root() -> String {
    format!("v{}", VERSIONS.store)
}

/// Each has a folder of its name.
#[derive(Clone, Copy, Debug)]
pub enum Area {
    /// One zstd frame each, named by the digest of what it holds.
    Blobs,
    /// `ActionResult` records, named by the action's digest.
    Results,
    /// `Digest` records of large tools, named by the digest of their path and times.
    Tools,
    /// `ObjectReport` records, named by the digest of the object's images.
    Objects,
    /// `Manifest` records, named by a step's key.
    Manifests,
    /// `LastCompile` records.
    Compiles,
    /// `Cost` records of the last runs of steps.
    Costs,
    /// `LastTable` records.
    Tables,
    /// `PrefixNote` records.
    Prefixes,
    /// The `SharedEntry` records of a folder or a farm that is a shared store.
    Shared,
}

fn name(area: Area, key: &Digest) -> String {
    let area = format!("{area:?}").to_lowercase();
    let key = key.to_string();
    format!("{}/{area}/{}/{key}", root(), &key[..2])
}

/// Whether kfarm gives such a name to an entry, or to one that is still being written.
pub(crate) fn is_own_name(name: &str) -> bool {
    let [_, _, folder, file] = name.split('/').collect::<Vec<_>>()[..] else {
        return false;
    };
    let is_entry = file.split_once('-').is_some_and(|(hash, size)| {
        hash.len() == 64 && is_hex(hash) && size.parse::<u64>().is_ok()
    });
    let is_temporary = file.len() == 10 && file.starts_with(".tmp");
    folder.len() == 2 && is_hex(folder) && (is_entry || is_temporary)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Clones share their backend.
#[derive(Clone)]
pub struct DiskCache {
    pub(crate) backend: Arc<dyn StorageBackend>,
    pub(crate) growth: Arc<Mutex<Growth>>,
}

impl DiskCache {
    pub fn new(backend: impl StorageBackend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
            growth: Arc::default(),
        }
    }

    pub fn in_folder(folder: &Path) -> Self {
        Self::new(Directory::new(folder))
    }

    /// A cache that reads the folder, and leaves even its times as they are.
    pub fn read_only(folder: &Path) -> Self {
        let mut directory = Directory::new(folder);
        directory.is_read_only = true;
        Self::new(directory)
    }

    /// Fails as a write would.
    pub async fn check_writable(&self) -> io::Result<()> {
        let name = format!("{}/probe", root());
        self.backend
            .write(&name, Bytes::from_static(&[0; 4096]))
            .await?;
        self.backend.remove(&name).await
    }

    async fn write(&self, name: String, contents: Bytes) -> io::Result<()> {
        let size = contents.len() as u64;
        let written = self.backend.write(&name, contents).await;
        self.growth.lock().note_write(size, &written);
        written
    }

    /// The blob, packed and unpacked. One that is damaged is removed, so that it is uploaded or
    /// compiled again.
    pub async fn read_blob(&self, digest: &Digest) -> io::Result<Option<(Packed, Bytes)>> {
        let name = name(Area::Blobs, digest);
        let Some(frame) = self.backend.read(&name).await? else {
            return Ok(None);
        };
        let packed = Packed {
            digest: digest.clone(),
            frame,
        };
        let contents = packed.unpack().await;
        if contents.is_none() {
            tracing::warn!("removing the damaged blob {}", digest.short());
            self.backend.remove(&name).await?;
        }
        Ok(contents.map(|contents| (packed, contents)))
    }

    /// As `read_blob`, for a blob that another machine may have written a moment ago.
    pub async fn read_expected_blob(&self, digest: &Digest) -> io::Result<Option<(Packed, Bytes)>> {
        if let Some(found) = self.read_blob(digest).await? {
            return Ok(Some(found));
        }
        self.backend
            .forget_absence(&name(Area::Blobs, digest))
            .await;
        self.read_blob(digest).await
    }

    /// The caller has checked the frame.
    pub async fn write_blob(&self, blob: Packed) -> io::Result<()> {
        self.write(name(Area::Blobs, &blob.digest), blob.frame)
            .await
    }

    /// Writes the contents, unless a sound copy is there.
    pub async fn keep_blob(&self, contents: Bytes) -> io::Result<Digest> {
        let digest = Digest::of(&contents);
        if !matches!(self.read_blob(&digest).await, Ok(Some(_))) {
            self.write_blob(Packed::new(digest.clone(), contents).await?)
                .await?;
        }
        Ok(digest)
    }

    /// Whether the record exists. Counts as a use.
    pub async fn touch_record(&self, area: Area, key: &Digest) -> io::Result<bool> {
        self.backend.touch(&name(area, key)).await
    }

    pub async fn remove_record(&self, area: Area, key: &Digest) {
        self.backend
            .remove(&name(area, key))
            .await
            .or_log("cannot remove a record");
    }

    pub async fn has_blob(&self, digest: &Digest) -> io::Result<bool> {
        self.backend.touch(&name(Area::Blobs, digest)).await
    }

    /// A record that is missing, unreadable or damaged gives `None`.
    pub async fn read_record<M: prost::Message + Default>(
        &self,
        area: Area,
        key: &Digest,
    ) -> Option<M> {
        let contents = self.backend.read(&name(area, key)).await;
        unseal(key, contents.or_log("cannot read a record")??)
    }

    /// The contents of the blob that a record's field names, if the cache still has it.
    pub async fn blob(&self, digest: Option<&Digest>) -> Option<Bytes> {
        let digest = digest.filter(|digest| digest.is_well_formed())?;
        let Some((_, contents)) = self.read_blob(digest).await.or_log("cannot read a blob")? else {
            tracing::debug!("the blob {} is gone", digest.short());
            return None;
        };
        Some(contents)
    }

    /// The message in the blob that a record's field names.
    pub async fn message<M: prost::Message + Default>(&self, digest: Option<&Digest>) -> Option<M> {
        M::decode(self.blob(digest).await?).or_log("cannot decode a blob")
    }

    pub async fn write_record(
        &self,
        area: Area,
        key: &Digest,
        record: &impl prost::Message,
    ) -> io::Result<()> {
        self.write(name(area, key), seal(key, record)).await
    }

    /// What launchers have put into this cache as a shared store. They check it themselves.
    pub async fn read_shared(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        self.backend.read(&name(Area::Shared, key)).await
    }

    pub async fn write_shared(&self, key: &Digest, contents: Bytes) -> io::Result<()> {
        self.write(name(Area::Shared, key), contents).await
    }
}
