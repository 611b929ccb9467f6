//! Entries as files, with the last use as the modification time.
//!
//! A file appears by rename. It is not synced: one that a power cut tears fails its check, which makes it a miss.

use super::{Entry, Medium};
use bytes::Bytes;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tokio::task::spawn_blocking;

#[derive(Clone, Debug)]
pub struct Directory(pub PathBuf);

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

fn open_and_touch(path: &Path) -> io::Result<Option<File>> {
    // A read-only cache can still be read.
    if_present(File::open(path).inspect(|file| drop(file.set_modified(SystemTime::now()))))
}

fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    // The umask decides who else can read it.
    let create = || tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder);
    let mut file = create().or_else(|_| fs::create_dir_all(folder).and_then(|()| create()))?;
    file.as_file_mut().write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Finds the temporary files of writers that were killed too, so that they are evicted in their turn.
fn walk(root: &Path, folder: &str, entries: &mut Vec<Entry>) -> io::Result<()> {
    for child in if_present(fs::read_dir(root.join(folder)))?.into_iter().flatten() {
        let child = child?;
        let name = format!("{folder}/{}", child.file_name().display());
        match if_present(child.metadata())? {
            Some(found) if found.is_dir() => walk(root, &name, entries)?,
            Some(found) => entries.push(Entry { name, size: found.len(), last_used: found.modified()? }),
            None => {}
        }
    }
    Ok(())
}

#[async_trait::async_trait]
impl Medium for Directory {
    async fn read(&self, name: &str) -> io::Result<Option<Bytes>> {
        let path = self.0.join(name);
        spawn_blocking(move || {
            let Some(mut file) = open_and_touch(&path)? else { return Ok(None) };
            let mut contents = Vec::new();
            file.read_to_end(&mut contents)?;
            Ok(Some(contents.into()))
        })
        .await?
    }

    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()> {
        let path = self.0.join(name);
        spawn_blocking(move || write(&path, &contents)).await?
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let path = self.0.join(name);
        spawn_blocking(move || Ok(open_and_touch(&path)?.is_some())).await?
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        if_present(tokio::fs::remove_file(self.0.join(name)).await).map(drop)
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let (root, folder) = (self.0.clone(), folder.to_owned());
        spawn_blocking(move || {
            let mut entries = Vec::new();
            walk(&root, &folder, &mut entries).map(|()| entries)
        })
        .await?
    }
}
