//! A process's private folder in `TMPDIR`, and the removal of those that killed processes left.
//!
//! Each folder holds a file that its process keeps locked, and that names the machine. The kernel
//! frees the lock however the process ends. Only folders of this machine are swept, since a shared
//! file system may not show one node's locks to another.

use kfarm_telemetry::OrLog;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use tempfile::TempDir;
use tracing::debug;

const PREFIX: &str = "kfarm-";
const OWNER_FILE: &str = ".kfarm-owner";

/// Dropping this removes the folder. Other users cannot read it, since it will hold the user's
/// code.
pub struct ScratchFolder {
    folder: TempDir,
    /// `None` where the file system has no locks. The folder is then never swept.
    _lock: Option<File>,
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    /// Makes a folder, after sweeping those that were left behind.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        sweep(parent);
        let parent = std::path::absolute(parent)?;
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let lock = claim(folder.path()).or_log("cannot mark the temporary folder as in use");
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes the folder only if it is empty. What a tool left in it, such as a crash report, is
    /// then the user's, and is never swept.
    pub fn keep_unless_empty(self) {
        let folder = self.folder.keep();
        fs_err::remove_file(folder.join(OWNER_FILE)).or_log("cannot unmark the temporary folder");
        fs_err::remove_dir(folder).or_log("keeping the temporary folder");
    }
}

/// The machine's name is written after the lock is taken, so a sweep never takes a new folder.
fn claim(folder: &Path) -> io::Result<File> {
    let mut owner = File::create_new(folder.join(OWNER_FILE))?;
    owner.try_lock()?;
    owner.write_all(host_name().as_bytes())?;
    Ok(owner)
}

/// Removes the folders in `TMPDIR` whose process, one of this user's on this machine, has ended.
pub fn sweep_scratch_folders() {
    sweep(&std::env::temp_dir());
}

fn sweep(parent: &Path) {
    let Some(entries) = fs_err::read_dir(parent).or_log("cannot sweep temporary folders") else {
        return;
    };
    for entry in entries.flatten() {
        if entry.file_name().as_bytes().starts_with(PREFIX.as_bytes()) {
            remove_if_abandoned(&entry.path()).or_log("cannot sweep a temporary folder");
        }
    }
}

fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let found = fs_err::symlink_metadata(folder)?;
    let owner_file = folder.join(OWNER_FILE);
    if !found.is_dir()
        || found.uid() != rustix::process::geteuid().as_raw()
        || !owner_file.is_file()
    {
        return Ok(());
    }

    // On NFS, only a file that is open for writing can be locked.
    let mut owner = File::options().read(true).write(true).open(owner_file)?;
    let mut machine = String::new();
    owner.read_to_string(&mut machine)?;
    if machine == host_name() && owner.try_lock().is_ok() {
        debug!("removing {}, which a killed process left", folder.display());
        fs_err::remove_dir_all(folder)?;
    }
    Ok(())
}
