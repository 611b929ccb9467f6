//! Writes the user's output files as clang does: each one whole, or not at all.

use crate::compiled::Compiled;
use crate::error::CompileError;
use crate::self_check;
use kfarm_compiler::depfile::DepfileRequest;
use kfarm_compiler::{OutputFile, Outputs, Spellings, Unit};
use kfarm_inputs::FileStamp;
use kfarm_telemetry::OrLog;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Where a unit's outputs go.
pub(crate) struct Destination {
    pub source: PathBuf,
    pub outputs: Outputs,
    /// The compiler got relative paths, which the depfile must not show.
    pub is_relocated: bool,
    pub lists_system_headers: bool,
    /// The object is only for a link in the same command.
    pub is_temporary: bool,
}

impl Destination {
    pub fn of(unit: &Unit) -> Self {
        Self {
            source: unit.source.clone(),
            outputs: unit.outputs.clone(),
            is_relocated: unit.base.is_some(),
            lists_system_headers: unit.lists_system_headers(),
            is_temporary: false,
        }
    }

    /// The object that `kfarm explain` may be asked about.
    pub fn lasting_object(&self) -> Option<&Path> {
        if self.is_temporary {
            None
        } else {
            Some(self.outputs.object())
        }
    }

    /// All that the user would get of a compile.
    pub fn for_check(&self, compiled: &Compiled) -> self_check::Outputs {
        let mut outputs = self_check::Outputs::new();
        for file in &compiled.effects.written {
            outputs.insert(file.path.clone(), file.contents.clone());
        }
        for file in self.outputs.files() {
            let contents = match file {
                OutputFile::Depfile(request) => request.merge(&self.source, &compiled.depfiles),
                OutputFile::SplitDebug(_) => compiled.split_debug.clone().unwrap_or_default(),
                OutputFile::Object(_) => compiled.object.clone(),
            };
            outputs.insert(file.path().to_owned(), contents);
        }
        outputs.insert(self_check::MESSAGES.into(), compiled.diagnostics.clone());
        outputs
    }

    fn write_depfile(
        &self,
        request: &DepfileRequest,
        passes: &[Vec<u8>],
        spellings: &Spellings,
    ) -> io::Result<()> {
        let mut depfile = request.merge(&self.source, passes);
        if self.is_relocated {
            depfile = spellings.restore(&depfile);
        }
        write_through_link(&request.path, &depfile)
    }

    /// Does what clang does after an error in the source: it writes the depfile if it can, and else
    /// removes it.
    pub fn note_failure(&self, depfiles: &[Vec<u8>], spellings: &Spellings) {
        match self.outputs.depfile() {
            Some(request) if depfiles.is_empty() => remove(&request.path),
            Some(request) => drop(
                self.write_depfile(request, depfiles, spellings)
                    .or_log("cannot write the depfile"),
            ),
            None => {}
        }
    }
}

pub(crate) fn write_all(
    destination: &Destination,
    compiled: &Compiled,
    spellings: &Spellings,
) -> Result<(), CompileError> {
    for file in destination.outputs.files() {
        let written = match (file, &compiled.split_debug) {
            (OutputFile::Depfile(request), _) => {
                destination.write_depfile(request, &compiled.depfiles, spellings)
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
    file.write_all(contents)?;
    let (file, temporary) = file.into_parts();
    kfarm_process::close(file)?;
    // A rename over an old file makes ext4 write the new one out, which takes a while.
    remove(path);
    temporary.persist(path)?;
    Ok(())
}

/// As `write`, but a link at the path stays, and its target gets the contents. Compilers write
/// depfiles in this way.
pub(crate) fn write_through_link(path: &Path, contents: &[u8]) -> io::Result<()> {
    if path
        .symlink_metadata()
        .is_ok_and(|found| found.is_symlink() || found.nlink() > 1)
    {
        return write_in_place(path, contents);
    }
    write(path, contents)
}

fn write_in_place(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    file.write_all(contents)?;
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
