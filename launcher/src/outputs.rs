//! Writes the user's output files as clang does: all at once, or not at all.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub(crate) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if path == Path::new("-") {
        return io::stdout().write_all(contents);
    }
    // A device or a pipe must not be replaced.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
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
    file.persist(path)?;
    Ok(())
}

/// A closed standard error is no reason to fail a compile.
pub(crate) fn show(diagnostics: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(diagnostics.as_ref());
}
