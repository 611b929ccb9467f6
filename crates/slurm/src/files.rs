//! The files and folders that all nodes of a job must see.

use crate::Error;
use kfarm_settings::Settings;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

pub fn own_program() -> Result<PathBuf, Error> {
    std::env::current_exe().map_err(Error::io("find kfarm's own program"))
}

pub(crate) fn cache_folder(settings: &Settings) -> Result<PathBuf, Error> {
    let hint = "kfarm: hint: set KFARM_DIR to a folder that every node can write";
    let dir = settings.writable_dir().ok_or(Error::Refused(format!(
        "there is no cache folder to write\n{hint}"
    )))?;
    std::path::absolute(dir).map_err(Error::io("find the cache folder"))
}

/// A folder that every node sees, and that only this user can enter.
pub(crate) fn private_folder(
    settings: &Settings,
    prefix: &str,
) -> Result<tempfile::TempDir, Error> {
    let parent = cache_folder(settings)?.join("slurm");
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(prefix)
        .permissions(PermissionsExt::from_mode(0o700));
    std::fs::create_dir_all(&parent)
        .and_then(|()| builder.tempdir_in(&parent))
        .map_err(Error::io(format!("make a folder in {}", parent.display())))
}

/// The end of a log, to put after an error.
pub(crate) fn last_lines(log: &std::path::Path) -> String {
    let text = String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..]
        .iter()
        .map(|line| format!("\n  {line}"))
        .collect()
}
