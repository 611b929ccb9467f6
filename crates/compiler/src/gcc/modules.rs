//! GCC's compiled interfaces of C++20 modules.

use std::path::Path;

/// Such a file has this line for people. GCC calls `localtime` once to write it.
pub const NOTE_OF_TIME: &str = "localtime: ";

pub fn is_interface(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "gcm")
}

/// GCC writes an interface under this name, through a mapping, and then renames it.
pub fn is_draft(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "gcm~")
}

/// GCC makes this folder for them if it is missing.
pub fn is_their_folder(path: &Path) -> bool {
    path.ends_with("gcm.cache")
}
