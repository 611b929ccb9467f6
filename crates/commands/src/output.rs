//! The file that a command's `-o` names.

use kfarm_launcher::{CompileError, outputs};
use std::path::Path;

pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<(), CompileError> {
    outputs::write(path, &kfarm_process::Spool::of(contents)).map_err(|error| {
        CompileError::refused(
            format!("cannot write {}: {error}", path.display()),
            "name another file with -o",
        )
    })
}

/// A module's text without the lines that name the temporary file that it was read from.
pub(crate) fn without_file_names(module: &str) -> String {
    let lines = module.split_inclusive('\n');
    lines
        .filter(|line| !line.starts_with("; ModuleID") && !line.starts_with("source_filename"))
        .collect()
}
