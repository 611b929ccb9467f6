//! Reads folders, so that one look can answer for many paths.

use crate::files::{is_absent, path_of};
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// So few names are quicker to look up one by one than a folder is to read.
const FEW: usize = 64;

fn sorted_names(folder: &Path) -> io::Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        names.push(entry?.file_name().into_vec());
    }
    names.sort();
    Ok(names)
}

/// The digest of the names in a folder.
pub(crate) fn listing(folder: &Path) -> Option<Digest> {
    let names = sorted_names(folder).or_log("cannot list a folder")?;
    Some(Digest::of(&names.join(&0)))
}

/// Those of the names that the folder has an entry for.
pub(crate) fn present<'n>(folder: &Path, mut names: Vec<&'n [u8]>) -> Vec<&'n [u8]> {
    if names.len() > FEW
        && let Some(entries) = sorted_names(folder).or_log("looking for each name in turn")
    {
        names.retain(|name| {
            entries
                .binary_search_by(|entry| entry[..].cmp(name))
                .is_ok()
        });
    } else {
        names.retain(|name| !is_absent(&folder.join(path_of(name))));
    }
    names
}
