//! Entries as files, with the last use as the modification time.
//!
//! A file appears by rename. It is not synced: one that a power cut tears fails its check, which
//! makes it a miss.

use super::contract::{Entry, StorageBackend};
use crate::blocking::blocking;
use bytes::Bytes;
use fs_err::File;
use kfarm_telemetry::OrLog;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

#[derive(Clone, Debug)]
pub struct Directory(pub PathBuf);

/// On NFS, a file that another node has just removed is stale and not missing.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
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

fn open_and_touch(path: &Path) -> io::Result<Option<File>> {
    let Some(file) = if_present(File::open(path))? else {
        return Ok(None);
    };
    // Users other than the owner may set only "now", which is by the file server's clock.
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    futimens(
        &file,
        &Timestamps {
            last_access: now,
            last_modification: now,
        },
    )
    .or_log("cannot mark an entry as used");
    Ok(Some(file))
}

/// The umask decides who else can read the file.
fn temporary_file_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let mut file = match temporary_file_in(folder) {
        Ok(file) => file,
        Err(_) => {
            fs_err::create_dir_all(folder)?;
            temporary_file_in(folder)?
        }
    };
    file.as_file_mut().write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Lists the temporary files of writers that were killed too, so that they are evicted in their
/// turn.
fn list_below(root: &Path, folder: &str) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for child in WalkDir::new(root.join(folder)).min_depth(1) {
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
        let path = self.0.join(name);
        blocking(move || {
            let Some(mut file) = open_and_touch(&path)? else {
                return Ok(None);
            };
            // With room for it all, so that one read is enough.
            let mut contents = Vec::new();
            contents.try_reserve_exact(file.metadata()?.len() as usize + 1)?;
            Ok(if_present(file.read_to_end(&mut contents))?.map(|_| contents.into()))
        })
        .await?
    }

    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()> {
        let path = self.0.join(name);
        blocking(move || write(&path, &contents)).await?
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let path = self.0.join(name);
        blocking(move || Ok(open_and_touch(&path)?.is_some())).await?
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        blocking(move || if_present(fs::remove_file(path)).map(drop)).await?
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let root = self.0.clone();
        let folder = folder.to_owned();
        blocking(move || list_below(&root, &folder)).await?
    }
}
