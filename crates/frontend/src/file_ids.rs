//! Finds the files whose inodes clang put into kernel names, and builds the table that renames
//! them.

use crate::source::Source;
use kfarm_compiler::comments;
use kfarm_ir::{FileId, HostModule, Inode, Naming};
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A path that stays the same when the working folder is copied elsewhere with its sources.
fn portable(path: &Path, base: &Path) -> PathBuf {
    path.strip_prefix(base)
        .unwrap_or(path)
        .components()
        .skip_while(|part| part.as_os_str() == ".")
        .collect()
}

/// `included` are paths that the unit's headers may have. A file that is not found keeps clang's
/// names, which are correct, but differ between copies of it. Also returns the path of each file
/// that was found.
pub(crate) fn naming(
    host: &HostModule,
    source: &Source,
    included: &[PathBuf],
) -> (Naming, HashMap<Inode, String>) {
    let folder = source.real_path(Path::new(""));
    let location = source.real_path(&source.path);
    // The names of a source from elsewhere do not depend on the working folder.
    let own = if location.starts_with(&folder) {
        &folder
    } else {
        Path::new("")
    };
    let base = source.base.as_deref().unwrap_or(own);
    let is_named = host.names_file();
    let mut files = HashMap::new();
    let mut paths = HashMap::new();
    for spelled in [&*source.path]
        .into_iter()
        .chain(included.iter().map(PathBuf::as_path))
    {
        let path = source.reach(spelled);
        let Some(found) = std::fs::metadata(&path)
            .ok()
            .filter(|found| found.is_file())
        else {
            continue;
        };
        let inode = Inode {
            device: found.dev() as u32,
            number: found.ino() as u32,
        };
        if is_named(inode)
            && !files.contains_key(&inode)
            && let Some(contents) =
                fs_err::read(&path).or_log("keeping clang's names for a file's kernels")
        {
            paths.insert(inode, spelled.display().to_string());
            // Units may spell one header in many ways, and its inline functions' kernels must agree
            // among them.
            let real = source.real_path(spelled);
            files.insert(
                inode,
                FileId::new(
                    portable(&real, base).as_os_str().as_bytes(),
                    &comments::code_digest(&contents)
                        .unwrap_or_else(|| Digest::of(&contents))
                        .hash,
                ),
            );
        }
    }
    let relative = portable(&location, base);
    // A base directory holds the whole program, so a path from it tells any two units apart.
    let location = if source.base.is_some() {
        &relative
    } else {
        &location
    };
    (
        host.naming(
            files,
            relative.as_os_str().as_bytes(),
            location.as_os_str().as_bytes(),
        ),
        paths,
    )
}
