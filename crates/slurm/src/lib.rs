//! Runs a private farm inside a Slurm allocation, and keeps agents for a standing farm in Slurm's queue.
//!
//! It drives Slurm's own commands and kfarm's, and knows nothing of compiling.
#![forbid(unsafe_code)]

mod allocation;
mod commands;
mod credentials;
mod private_farm;
mod process;
mod scaler;
mod scaling;
mod script;
mod submission;

pub use allocation::Allocation;
pub use private_farm::PrivateFarm;
pub use scaler::Scaler;
pub use script::Script;
pub use submission::{leave_status, submit_and_follow};

use kfarm_settings::Settings;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {0}: {1}")]
    Io(String, std::io::Error),
    #[error(
        "{0} is not on PATH\nkfarm: hint: run this on a node of a Slurm cluster, after any `module load slurm`"
    )]
    NoSlurm(String),
    #[error("{0} failed: {1}")]
    Command(String, String),
    #[error("{0}")]
    Refused(String),
}

impl Error {
    fn io(what: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Io(what.to_string(), error)
    }
}

pub fn own_program() -> Result<PathBuf, Error> {
    std::env::current_exe().map_err(Error::io("find kfarm's own program"))
}

fn cache_folder(settings: &Settings) -> Result<PathBuf, Error> {
    let hint = "kfarm: hint: set KFARM_DIR to a folder that every node can write";
    let dir = settings.writable_dir().ok_or(Error::Refused(format!(
        "there is no cache folder to write\n{hint}"
    )))?;
    std::path::absolute(dir).map_err(Error::io("find the cache folder"))
}

/// A folder that every node sees, and that only this user can enter.
fn private_folder(settings: &Settings, prefix: &str) -> Result<tempfile::TempDir, Error> {
    let parent = cache_folder(settings)?.join("slurm");
    let make = |()| {
        tempfile::Builder::new()
            .prefix(prefix)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&parent)
    };
    std::fs::create_dir_all(&parent)
        .and_then(make)
        .map_err(Error::io(format!("make a folder in {}", parent.display())))
}

/// The end of a log, to put after an error.
fn last_lines(log: &std::path::Path) -> String {
    let text = String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..]
        .iter()
        .map(|line| format!("\n  {line}"))
        .collect()
}
