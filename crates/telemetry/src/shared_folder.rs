//! Makes files and folders in a cache that several users may share. Whoever may write to a folder gets the
//! same rights to what is made in it, whatever the umask of its maker. Elsewhere the umask decides.

use crate::OrLog;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

/// `rights` are those that a file or a folder can need.
fn share(made: &File, folder: &Path, rights: u32) -> io::Result<()> {
    let of_folder = folder.metadata()?.permissions().mode();
    let writers = [0o070, 0o007]
        .into_iter()
        .filter(|class| of_folder & class & 0o222 != 0);
    let shared = writers.sum::<u32>() & rights;
    if shared != 0 {
        let own = made.metadata()?.permissions().mode();
        made.set_permissions(Permissions::from_mode(own | shared))
            .or_log("cannot share a file");
    }
    Ok(())
}

/// Also makes the folders above it.
pub fn make(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else {
        return Ok(());
    };
    let parent = &Path::new(".").join(parent);
    make(parent)?;
    match fs_err::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => Ok(()),
        Err(error) => Err(error),
        // Everyone may write to a folder such as /tmp, and nobody shares what is in it.
        Ok(()) if parent.metadata()?.permissions().mode() & 0o1000 != 0 => Ok(()),
        Ok(()) => share(&File::open(folder)?, parent, 0o777),
    }
}

/// A file that is to get its name by rename. Makes the folder if need be.
pub fn temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(0o666));
    let file = match builder.tempfile_in(folder) {
        Ok(file) => file,
        Err(_) => make(folder).and_then(|()| builder.tempfile_in(folder))?,
    };
    share(file.as_file(), folder, 0o666).map(|()| file)
}

/// Opens a file for writing. Makes it and its folder if need be.
pub fn open(folder: &Path, name: &str) -> io::Result<File> {
    let path = folder.join(name);
    if !path.exists() {
        make(folder)?;
        if let Ok(file) = File::create_new(&path) {
            return share(&file, folder, 0o666).map(|()| file);
        }
    }
    fs::OpenOptions::new().write(true).open(path)
}

/// Users other than a file's owner may set only these times, which are by the file server's clock.
pub const NOW: Timestamps = {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    Timestamps {
        last_access: now,
        last_modification: now,
    }
};
