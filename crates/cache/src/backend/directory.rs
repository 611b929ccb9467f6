//! Entries as files, with the last use as the modification time.
//!
//! A file appears by rename. It is not synced: one that a power cut tears fails its check, which
//! makes it a miss.

use super::contract::{Entry, StorageBackend};
use crate::blocking::blocking;
use crate::packed::MAX_ENTRY_BYTES;
use bytes::Bytes;
use fs_err::File;
use kfarm_telemetry::{OrLog, shared_folder};
use rustix::fs::futimens;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};

use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use walkdir::WalkDir;

/// An empty file whose time is that of the last measurement.
const MEASURED: &str = "measured";

/// An entry's time may be this far behind its last use. Setting a time is a call to a cluster's
/// metadata server.
const TIME_SLACK: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Directory {
    folder: PathBuf,
    /// What would change the folder, even its times, fails or is dropped.
    pub(crate) is_read_only: bool,
    /// The folder is a shared store, which may hang, and may hold anything.
    is_shared_store: bool,
    /// The time of the last measurement, once it is known.
    measured: Arc<Mutex<Option<SystemTime>>>,
}

/// On NFS, a file that another node has just removed is stale and not missing.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl Directory {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            is_read_only: false,
            is_shared_store: false,
            measured: Arc::default(),
        }
    }

    pub(crate) fn of_shared_store(folder: &Path, is_read_only: bool) -> Self {
        Self {
            is_read_only,
            is_shared_store: true,
            ..Self::new(folder)
        }
    }

    /// The caller can give up on a shared store only if another thread waits for it.
    async fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        if self.is_shared_store {
            return Ok(tokio::task::spawn_blocking(work).await?);
        }
        blocking(work).await
    }

    /// A link in a shared store must not lead a write, or a new time, out of it.
    fn path_of(&self, name: &str) -> io::Result<PathBuf> {
        let mut below = Path::new(name)
            .ancestors()
            .filter(|part| part.file_name().is_some());
        if self.is_shared_store && below.any(|part| self.folder.join(part).is_symlink()) {
            return Err(io::Error::other("it holds a symbolic link"));
        }
        Ok(self.folder.join(name))
    }

    /// Whether an entry of this time would look older to eviction than it is.
    fn is_behind(&self, time: SystemTime) -> bool {
        let measured = *self.measured.lock().get_or_insert_with(|| {
            let marker = self.folder.join(MEASURED).metadata();
            marker
                .and_then(|file| file.modified())
                .unwrap_or(UNIX_EPOCH)
        });
        time <= measured || time + TIME_SLACK < SystemTime::now()
    }

    /// Opens an entry and counts that as a use. Also returns its size.
    fn open(&self, name: &str) -> io::Result<Option<(File, u64)>> {
        let Some(file) = if_present(File::open(self.path_of(name)?))? else {
            return Ok(None);
        };
        let Some(found) = if_present(file.metadata())? else {
            return Ok(None);
        };
        if !self.is_read_only && self.is_behind(found.modified()?) {
            touch(&file);
        }
        Ok(Some((file, found.len())))
    }
}

fn touch(file: &File) {
    futimens(file, &shared_folder::NOW).or_log("cannot mark an entry as used");
}

fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let mut file = shared_folder::temporary_file(folder)?;
    file.as_file_mut().write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Lists the temporary files of writers that were killed too, so that they are evicted in their
/// turn.
fn list_below(root: &Path, folder: &str) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for child in WalkDir::new(root.join(folder)).min_depth(1) {
        if let Err(error) = &child
            && error.depth() > 0
            && error
                .io_error()
                .is_some_and(|error| error.kind() == ErrorKind::PermissionDenied)
        {
            tracing::warn!(
                "leaving out a part of the cache that its owner does not share: {error}"
            );
            continue;
        }
        let Some(child) = if_present(child.map_err(io::Error::from))? else {
            continue;
        };
        if child.file_type().is_dir() {
            continue;
        }
        let Some(file) = if_present(child.metadata().map_err(io::Error::from))? else {
            continue;
        };
        let name = child
            .path()
            .strip_prefix(root)
            .map_err(io::Error::other)?
            .display()
            .to_string();
        entries.push(Entry {
            name,
            size: file.len(),
            last_used: file.modified()?,
        });
    }
    Ok(entries)
}

#[async_trait::async_trait]
impl StorageBackend for Directory {
    async fn read(&self, name: &str) -> io::Result<Option<Bytes>> {
        let (directory, name) = (self.clone(), name.to_owned());
        self.wait_for(move || {
            let Some((mut file, size)) = directory.open(&name)? else {
                return Ok(None);
            };
            if directory.is_shared_store && size > MAX_ENTRY_BYTES {
                return Ok(None);
            }
            // With room for it all, so that one read is enough.
            let mut contents = Vec::new();
            contents.try_reserve_exact(size as usize + 1)?;
            Ok(if_present(file.read_to_end(&mut contents))?.map(|_| contents.into()))
        })
        .await?
    }

    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()> {
        if self.is_read_only {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        let (directory, name) = (self.clone(), name.to_owned());
        self.wait_for(move || write(&directory.path_of(&name)?, &contents))
            .await?
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let (directory, name) = (self.clone(), name.to_owned());
        blocking(move || Ok(directory.open(&name)?.is_some())).await?
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        if self.is_read_only {
            return Ok(());
        }
        let path = self.folder.join(name);
        blocking(move || if_present(fs::remove_file(path)).map(drop)).await?
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let root = self.folder.clone();
        let folder = folder.to_owned();
        blocking(move || list_below(&root, &folder)).await?
    }

    async fn note_measurement(&self) {
        self.write(MEASURED, Bytes::new())
            .await
            .or_log("cannot note the cache's measurement");
        *self.measured.lock() = None;
    }

    /// NFS remembers that a name was missing until it sees its folder change. Opening a folder
    /// makes it look.
    async fn forget_absence(&self, name: &str) {
        let above = Path::new(name).ancestors().skip(1);
        let folders = Vec::from_iter(above.map(|folder| self.folder.join(folder)));
        blocking(move || {
            folders
                .iter()
                .rev()
                .for_each(|folder| drop(File::open(folder)))
        })
        .await
        .or_log("cannot look at an entry's folders");
    }
}
