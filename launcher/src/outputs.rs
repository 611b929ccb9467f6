//! Writes the user's output files as clang does: all at once, or not at all.

use crate::error::CompileError;
use crate::unit::Compiled;
use kfarm_toolchain::Unit;
use kfarm_toolchain::depfile::DepfileRequest;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Where a unit's outputs go.
pub(crate) struct Destination {
    pub object: PathBuf,
    pub split_debug: Option<PathBuf>,
    pub depfile: Option<DepfileRequest>,
    pub lists_system_headers: bool,
    /// The object is only for a link in the same command.
    pub is_temporary: bool,
}

impl Destination {
    pub fn of(unit: &Unit, is_temporary: bool) -> Self {
        let (object, split_debug, depfile) = (unit.object.clone(), unit.split_debug.clone(), unit.depfile.clone());
        Self { object, split_debug, depfile, lists_system_headers: unit.lists_system_headers(), is_temporary }
    }

    /// The object goes last: a build tool that finds it will trust the others.
    pub fn write(&self, compiled: &Compiled) -> Result<(), CompileError> {
        let merged = self.depfile.as_ref().map(|request| (&request.path, request.merge(&compiled.depfiles)));
        let depfile = merged.as_ref().map(|(path, contents)| (*path, contents));
        let split_debug = self.split_debug.as_ref().zip(compiled.split_debug.as_ref());
        for (path, contents) in depfile.into_iter().chain(split_debug).chain([(&self.object, &compiled.object)]) {
            write(path, contents).map_err(CompileError::environment(format!("write {}", path.display())))?;
        }
        Ok(())
    }
}

pub(crate) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    put(path, contents, |path| drop(fs::remove_file(path)))
}

/// Likewise, but a reader always finds a file. That makes ext4 start to write it out, which takes a while.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    put(path, contents, |_| ())
}

fn put(path: &Path, contents: &[u8], make_room: fn(&Path)) -> io::Result<()> {
    if path == Path::new("-") {
        return io::stdout().write_all(contents);
    }
    // A device or a pipe must not be replaced, nor a name such as /dev/stdout when it leads to a file.
    let is_stream = path.parent().is_some_and(|folder| {
        folder == Path::new("/dev")
            || folder.ends_with("fd") && (folder.starts_with("/dev") || folder.starts_with("/proc"))
    });
    if is_stream || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, contents);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".kfarm-").permissions(fs::Permissions::from_mode(0o666));
    // The error would name the temporary file, which means nothing to the user.
    let mut file = builder.tempfile_in(folder).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::new(error.kind(), "its folder does not exist"),
        kind => kind.into(),
    })?;
    file.write_all(contents)?;
    make_room(path);
    file.persist(path)?;
    Ok(())
}

/// A closed standard error is no reason to fail a compile.
pub(crate) fn show(diagnostics: impl AsRef<[u8]>) {
    crate::trace::note_diagnostics(diagnostics.as_ref());
    let _ = io::stderr().write_all(diagnostics.as_ref());
}
