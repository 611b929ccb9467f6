//! Writes the user's output files as clang does: each one whole, or not at all.

use kfarm_compiler::fortran;
use kfarm_compiler::gcc::modules;
use kfarm_inputs::{Effects, FileStamp, is_in_file};
use kfarm_process::Spool;
use kfarm_telemetry::OrLog;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Does to the files what tools once did.
pub(crate) fn apply(effects: &Effects) -> io::Result<()> {
    for path in &effects.removed {
        remove(path);
    }
    for file in &effects.written {
        if fortran::is_module(&file.path) && is_in_file(&file.contents, &file.path) {
            continue;
        }
        if modules::is_their_folder(folder_of(&file.path)) {
            fs_err::create_dir_all(folder_of(&file.path))?;
        }
        if file.follows_link {
            write_through_link(&file.path, &file.contents)?;
        } else {
            write(&file.path, &file.contents)?;
        }
        if file.is_executable {
            let mode = fs_err::metadata(&file.path)?.permissions().mode();
            fs_err::set_permissions(
                &file.path,
                PermissionsExt::from_mode(mode | (mode & 0o444) >> 2),
            )?;
        }
    }
    Ok(())
}

/// The folder that holds a file, even one that is named without a folder.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Writes one file. `-` is standard output.
pub fn write(path: &Path, contents: &Spool) -> io::Result<()> {
    tracing::debug!("writing {}", path.display());
    if path == Path::new("-") {
        return contents.copy_to(&mut io::stdout());
    }
    if is_stream(path) {
        return write_in_place(path, contents);
    }
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".kfarm-")
        .permissions(fs::Permissions::from_mode(0o666));
    // The error would name the temporary file, which means nothing to the user.
    let mut file = builder
        .tempfile_in(folder_of(path))
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::new(error.kind(), "its folder does not exist"),
            kind => kind.into(),
        })?;
    contents.copy_to(&mut file)?;
    let (file, temporary) = file.into_parts();
    kfarm_process::close(file)?;
    // A rename over an old file makes ext4 write the new one out, which takes a while.
    remove(path);
    temporary.persist(path)?;
    Ok(())
}

/// As `write`, but a link at the path stays, and its target gets the contents. Compilers write
/// depfiles in this way.
pub(crate) fn write_through_link(path: &Path, contents: &Spool) -> io::Result<()> {
    if path
        .symlink_metadata()
        .is_ok_and(|found| found.is_symlink() || found.nlink() > 1)
    {
        return write_in_place(path, contents);
    }
    write(path, contents)
}

fn write_in_place(path: &Path, contents: &Spool) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    contents.copy_to(&mut file)?;
    kfarm_process::close(file)
}

/// Removes an old or a faulty output, so that no build tool takes it for a new one.
pub(crate) fn remove(path: &Path) {
    if path.is_file() {
        fs_err::remove_file(path).or_log("an old output stays");
    }
}

/// A file that a tool writes in place. Dropping this removes the file if the tool has begun on it, as when
/// a signal ends the launcher.
pub(crate) struct Unfinished<'a> {
    path: &'a Path,
    old_stamp: Option<FileStamp>,
}

impl<'a> Unfinished<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self {
            path,
            old_stamp: FileStamp::at(path),
        }
    }

    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if FileStamp::at(self.path) != self.old_stamp {
            remove(self.path);
        }
    }
}

/// A device or a pipe must not be replaced, and nor must a name such as /dev/stdout that leads to a
/// file.
fn is_stream(path: &Path) -> bool {
    let folder = folder_of(path);
    let lists_descriptors =
        folder.ends_with("fd") && (folder.starts_with("/dev") || folder.starts_with("/proc"));
    folder == Path::new("/dev")
        || lists_descriptors
        || fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}
