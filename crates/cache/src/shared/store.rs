//! Checked entries in one shared store. An entry is a record with the blobs that it names, so that a hit takes
//! one call. A blob that does not fit is an entry of its own.

use super::delay::{self, Delay};
use super::place::Place;
use super::services::{self, Service};
use crate::checksum::{seal, unseal};
use crate::packed::{MAX_ENTRY_BYTES, Packed};
use bytes::Bytes;
use kfarm_proto::{Digest, SharedBlob, SharedEntry};
use parking_lot::Mutex;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use tracing::debug;

/// An entry takes in large blobs up to this size in all, and any small one.
const INLINE_BYTES: usize = 1 << 20;
const SMALL_BLOB_BYTES: usize = 128 << 10;

/// What a store has been to one command.
#[derive(Clone, Default)]
pub struct Usage {
    pub writes: u64,
    /// After either, the command makes no more such calls.
    pub read_fault: Option<String>,
    pub write_fault: Option<String>,
}

pub struct SharedStore {
    /// For people. It has no credentials.
    pub name: String,
    service: Result<Arc<dyn Service>, String>,
    is_read_only: bool,
    delay: Delay,
    usage: Mutex<Usage>,
}

impl SharedStore {
    /// Launchers tell each other of a store's delays through the folder `notes`.
    pub fn new(
        name: String,
        service: io::Result<Arc<dyn Service>>,
        is_read_only: bool,
        notes: Option<&Path>,
    ) -> Self {
        Self {
            delay: Delay::new(notes, &name),
            name,
            service: service.map_err(|error| error.to_string()),
            is_read_only,
            usage: Mutex::default(),
        }
    }

    pub fn at(place: &Place, is_read_only: bool, notes: Option<&Path>) -> Self {
        Self::new(
            place.to_string(),
            services::open(place, is_read_only),
            is_read_only,
            notes,
        )
    }

    pub fn usage(&self) -> Usage {
        self.usage.lock().clone()
    }

    /// Whether the user has not heard of a fault of this store's in the last minutes. The caller then tells.
    pub fn is_first_to_warn(&self) -> bool {
        self.delay.is_first_to_warn()
    }

    pub fn takes_entries(&self) -> bool {
        let usage = self.usage.lock();
        !self.is_read_only
            && usage.read_fault.is_none()
            && usage.write_fault.is_none()
            && self
                .service
                .as_ref()
                .is_ok_and(|service| service.takes_entries())
    }

    /// `bytes` is about how many the call moves.
    async fn call<'a, T, F: Future<Output = io::Result<T>>>(
        &'a self,
        bytes: u64,
        call: impl FnOnce(&'a dyn Service) -> F,
    ) -> Result<T, String> {
        let service = self.service.as_deref()?;
        if self.delay.is_too_long() {
            return Err("it has been too slow, and is left alone for five minutes".to_owned());
        }
        let (start, limit) = (Instant::now(), delay::longest_time(bytes));
        let ended = tokio::time::timeout(limit, call(service)).await;
        self.delay.add_call(start.elapsed(), bytes);
        let ended = ended.map_err(|_| format!("it gave no answer in {limit:.1?}"))?;
        ended.map_err(|error| error.to_string())
    }

    async fn get(&self, key: &Digest, bytes: u64) -> Option<SharedEntry> {
        if self.usage.lock().read_fault.is_some() {
            return None;
        }
        let found = self.call(bytes, |service| service.get(key)).await;
        let found = found.unwrap_or_else(|fault| {
            debug!("cannot read from {}: {fault}", self.name);
            self.usage.lock().read_fault.get_or_insert(fault);
            None
        });
        unseal(key, found?)
    }

    /// Returns `None` if the entry is missing or damaged, or the store fails.
    pub async fn entry(&self, key: &Digest) -> Option<SharedEntry> {
        self.get(key, 0).await
    }

    /// The contents of one of the blobs that an entry leads to.
    pub async fn blob(&self, entry: &SharedEntry, digest: &Digest) -> Option<Bytes> {
        let frame_in = |entry: &SharedEntry| {
            let mut blobs = entry.blobs.iter();
            Some(
                blobs
                    .find(|blob| blob.digest.as_ref() == Some(digest))?
                    .frame
                    .clone(),
            )
        };
        if !digest.is_well_formed() || digest.size > MAX_ENTRY_BYTES {
            return None;
        }
        let frame = match frame_in(entry) {
            Some(frame) => frame,
            None => frame_in(&self.get(digest, digest.size).await?)?,
        };
        let packed = Packed {
            digest: digest.clone(),
            frame,
        };
        packed.unpack().await
    }

    pub async fn write(&self, key: &Digest, entry: &SharedEntry) -> io::Result<()> {
        if !self.takes_entries() {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        let contents = seal(key, entry);
        let written = self
            .call(contents.len() as u64, |service| service.put(key, contents))
            .await;
        let mut usage = self.usage.lock();
        match &written {
            Ok(()) => usage.writes += 1,
            Err(fault) => _ = usage.write_fault.get_or_insert(fault.clone()),
        }
        written.map_err(io::Error::other)
    }

    /// Writes a blob as an entry of its own.
    pub async fn write_blob(&self, blob: SharedBlob) -> io::Result<()> {
        let key = blob.digest.clone().unwrap_or_default();
        let entry = SharedEntry {
            blobs: vec![blob],
            ..SharedEntry::default()
        };
        self.write(&key, &entry).await
    }

    /// Gives an entry that is yet to be written a blob, or else writes the blob.
    pub async fn add_blob(&self, entry: &mut SharedEntry, contents: Bytes) -> io::Result<Digest> {
        let digest = Digest::of(&contents);
        if Packed::longest_frame(digest.size) > MAX_ENTRY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let blob = SharedBlob {
            frame: Packed::new(digest.clone(), contents).await?.frame,
            digest: Some(digest.clone()),
        };
        let held: usize = entry.blobs.iter().map(|blob| blob.frame.len()).sum();
        let room = if held > 2 * INLINE_BYTES {
            0
        } else {
            INLINE_BYTES.saturating_sub(held).max(SMALL_BLOB_BYTES)
        };
        if blob.frame.len() <= room {
            entry.blobs.push(blob);
        } else {
            self.write_blob(blob).await?;
        }
        Ok(digest)
    }

    /// Reads the store, and writes to it if it may, whatever its past delays. The error says what is wrong.
    pub async fn check(&self) -> Result<(), String> {
        self.delay.forget();
        let key = Digest::of(b"kfarm doctor");
        let probe = SharedEntry {
            record: fastrand::u64(..).to_string().into(),
            ..SharedEntry::default()
        };
        self.entry(&key).await;
        let is_lost = self.write(&key, &probe).await.is_ok() && self.entry(&key).await.is_none();
        let usage = self.usage();
        let lost = is_lost.then(|| "it does not give back what was written".to_owned());
        usage
            .read_fault
            .or(usage.write_fault)
            .or(lost)
            .map_or(Ok(()), Err)
    }
}
