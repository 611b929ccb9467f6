//! Paths as keys hold them.

use std::path::{Component, Path, PathBuf};

/// The path with each `..` taking back the name before it. It does not look at the file system, so
/// it is right only where those names are no links.
pub fn lexical_path(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => {
                plain.pop();
            }
            _ => plain.push(part),
        }
    }
    plain
}
