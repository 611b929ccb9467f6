//! Another view of the file system, which a detour gives to a tool.

use std::path::{Path, PathBuf};

/// Translates between a tool's paths and this machine's.
pub trait Guide: Send + Sync {
    /// The path that the kernel is to get in place of the tool's, if another.
    fn place_of(&self, path: &Path) -> Option<PathBuf>;

    /// The program that is to start in place of the one at the path, if another.
    fn program_for(&self, path: &Path) -> Option<PathBuf>;

    /// What the tool is to read from a link that leads to `target` on this machine, if something else. The working
    /// folder counts as the link `/proc/self/cwd`.
    fn text_of(&self, link: &Path, target: &Path) -> Option<PathBuf>;
}
