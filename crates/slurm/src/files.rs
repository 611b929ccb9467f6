//! The files and folders that all nodes of a job must see.

use crate::commands::{self, Cluster};
use crate::{Allocation, Error};
use fs_err::DirEntry;
use kfarm_proto::Digest;
use kfarm_settings::Settings;
use kfarm_telemetry::OrLog;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub(crate) fn cache_folder(settings: &Settings) -> Result<PathBuf, Error> {
    let hint = "kfarm: hint: set KFARM_DIR to a folder that every node can write";
    let dir = settings.writable_dir().ok_or(Error::Refused(format!(
        "there is no cache folder to write\n{hint}"
    )))?;
    Ok(std::path::absolute(dir)?)
}

/// The folder in the cache for all that concerns Slurm.
pub(crate) fn slurm_folder(settings: &Settings) -> Result<PathBuf, Error> {
    let folder = cache_folder(settings)?.join("slurm");
    fs_err::create_dir_all(&folder)?;
    Ok(folder)
}

/// A folder for a private farm's secrets, that only this user can enter.
///
/// A job that is killed leaves its folder, and the next may run on any node. So the name holds the
/// job, and Slurm says which folders are still in use.
pub(crate) async fn farm_folder(
    settings: &Settings,
    allocation: &Allocation,
) -> Result<tempfile::TempDir, Error> {
    let parent = slurm_folder(settings)?;
    let prefix = format!(
        "farm-{}-",
        Digest::of(allocation.cluster.as_bytes()).short()
    );
    sweep_farm_folders(&parent, &prefix)
        .await
        .or_log("cannot remove the folders of earlier jobs");
    Ok(tempfile::Builder::new()
        .prefix(&format!("{prefix}{}-", allocation.job))
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(&parent)?)
}

/// The job in the name of one of this user's folders.
fn job_of(folder: &DirEntry, prefix: &str) -> Option<u64> {
    let name = folder.file_name();
    let (job, _) = name.to_str()?.strip_prefix(prefix)?.split_once('-')?;
    let is_own = folder.metadata().ok()?.uid() == rustix::process::getuid().as_raw();
    job.parse().ok().filter(|_| is_own)
}

async fn sweep_farm_folders(parent: &Path, prefix: &str) -> Result<(), Error> {
    let folders: Vec<(u64, PathBuf)> = fs_err::read_dir(parent)?
        .flatten()
        .filter_map(|folder| Some((job_of(&folder, prefix)?, folder.path())))
        .collect();
    if folders.is_empty() {
        return Ok(());
    }
    let jobs = commands::jobs(&Cluster::default(), None).await?;
    for (id, folder) in folders {
        if jobs.iter().all(|job| job.id != id) {
            fs_err::remove_dir_all(folder).or_log("cannot remove a killed job's folder");
        }
    }
    Ok(())
}

/// The end of a log, to put after an error.
pub(crate) fn last_lines(log: &Path) -> String {
    let text = String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..]
        .iter()
        .map(|line| format!("\n  {line}"))
        .collect()
}
