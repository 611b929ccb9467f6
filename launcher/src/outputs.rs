//! Writes the user's output files as clang does: each one whole, or not at all.

use crate::compiled::Compiled;
use crate::error::CompileError;
use kfarm_compiler::{OutputFile, Outputs, Unit};
use kfarm_telemetry::OrLog;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Where a unit's outputs go.
pub(crate) struct Destination {
    pub outputs: Outputs,
    pub lists_system_headers: bool,
    /// The object is only for a link in the same command.
    pub is_temporary: bool,
}

impl Destination {
    pub fn of(unit: &Unit) -> Self {
        Self {
            outputs: unit.outputs.clone(),
            lists_system_headers: unit.lists_system_headers(),
            is_temporary: false,
        }
    }
}

pub(crate) fn write_all(outputs: &Outputs, compiled: &Compiled) -> Result<(), CompileError> {
    for file in outputs.files() {
        let written = match (file, &compiled.split_debug) {
            (OutputFile::Depfile(request), _) => {
                write(&request.path, &request.merge(&compiled.depfiles))
            }
            (OutputFile::SplitDebug(path), Some(contents)) => write(path, contents),
            (OutputFile::SplitDebug(_), None) => Ok(()),
            (OutputFile::Object(path), _) => write(path, &compiled.object),
        };
        written.map_err(CompileError::environment(format!(
            "write {}",
            file.path().display()
        )))?;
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
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    tracing::debug!("writing {}", path.display());
    if path == Path::new("-") {
        return io::stdout().write_all(contents);
    }
    if is_stream(path) {
        return fs::write(path, contents);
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
    file.write_all(contents)?;
    // A rename over an old file makes ext4 write the new one out, which takes a while.
    remove(path);
    file.persist(path)?;
    Ok(())
}

/// Removes an old or a faulty output, so that no build tool takes it for a new one.
pub(crate) fn remove(path: &Path) {
    if path.is_file() {
        fs_err::remove_file(path).or_log("an old output stays");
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
