//! Outside an allocation: submits the script, and shows its output as if it ran here.

use crate::commands::Accepted;
use crate::files::slurm_folder;
use crate::script::stream_to;
use crate::{Error, Script, commands};
use kfarm_process::ScratchFolder;
use kfarm_settings::{AGENT_TOKEN, REDIS_URL, Settings, TOKEN};
use kfarm_telemetry::OrLog;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Sites ask that Slurm be polled seldom, so the pause grows to this.
const MAX_PAUSE: Duration = Duration::from_secs(15);

/// How long a shared file system may take to show what a job wrote last.
const LAG: Duration = Duration::from_secs(3);

/// Names the file that the job is to write its exit status into.
pub(crate) const STATUS_FILE: &str = "KFARM_SLURM_STATUS";

struct Tail {
    path: PathBuf,
    offset: u64,
}

impl Tail {
    /// Opens the file anew, which makes NFS show what was added.
    fn copy_to(&mut self, mut out: impl Write) {
        if let Ok(mut file) = File::open(&self.path)
            && file.seek(SeekFrom::Start(self.offset)).is_ok()
        {
            self.offset += std::io::copy(&mut file, &mut out)
                .or_log("cannot copy the job's output")
                .unwrap_or(0);
            out.flush().or_log("cannot copy the job's output");
        }
    }
}

/// Cancels the job, unless it was seen to end.
struct Submitted(Option<Accepted>);

impl Drop for Submitted {
    fn drop(&mut self) {
        if let Some(job) = &self.0 {
            commands::cancel(&job.cluster, &[], &[job.id]);
        }
    }
}

/// Tells the process that submitted this job, if one did, how the command ended.
pub fn leave_status(status: u8) {
    if let Some(path) = std::env::var_os(STATUS_FILE) {
        // A node may hold back what was written to a file that is still open.
        rustix::fs::fsync(std::io::stdout()).or_log("cannot flush the job's output");
        rustix::fs::fsync(std::io::stderr()).or_log("cannot flush the job's errors");
        // Without the file, that process reports that the job was cut short.
        fs_err::write(path, format!("{status}\n")).or_log("cannot leave the exit status");
    }
}

/// Returns the command's exit status. Dropping it cancels the job.
pub async fn submit_and_follow(settings: &Settings, mut script: Script) -> Result<u8, Error> {
    let folder = ScratchFolder::new_in(&slurm_folder(settings)?)?;
    let status_file = folder.path().join("status");
    let [mut out, mut err] = ["out", "err"].map(|name| Tail {
        path: folder.path().join(name),
        offset: 0,
    });
    // NFS remembers for up to a minute that a file was missing, so none is looked for before it
    // exists.
    for path in [&status_file, &out.path, &err.path] {
        fs_err::File::create(path)?;
    }
    script.options.extend([
        stream_to("--output", folder.path(), "out")?,
        stream_to("--error", folder.path(), "err")?,
    ]);
    script
        .variables
        .push((STATUS_FILE, status_file.clone().into()));
    let job = commands::submit(&script, &[TOKEN.name, AGENT_TOKEN.name, REDIS_URL.name]).await?;
    let (id, cluster) = (job.id, job.cluster.clone());
    let mut submitted = Submitted(Some(job));
    eprintln!("kfarm: submitted Slurm job {id}");

    let start = Instant::now();
    let mut next_poll = Duration::from_secs(2);
    let mut gone_since = None;
    let mut last_reason = String::new();
    loop {
        let status = std::fs::read_to_string(&status_file)
            .ok()
            .and_then(|text| text.strip_suffix('\n')?.parse().ok());
        out.copy_to(std::io::stdout());
        err.copy_to(std::io::stderr());
        if let Some(status) = status {
            submitted.0 = None;
            return Ok(status);
        }
        if gone_since.is_some_and(|since: Instant| since.elapsed() > LAG) {
            submitted.0 = None;
            let cause = if err.offset > 0 {
                "it was cancelled or pre-empted, or reached its time limit. What it compiled is in the cache"
            } else {
                "it wrote nothing. It was cancelled before it began, or its nodes do not see KFARM_DIR"
            };
            return Err(Error::Refused(format!(
                "Slurm job {id} ended before the command did: {cause}"
            )));
        }
        if start.elapsed() > next_poll && gone_since.is_none() {
            next_poll =
                start.elapsed() + (start.elapsed() / 4).clamp(Duration::from_secs(1), MAX_PAUSE);
            // A controller that does not answer says nothing of the job.
            match commands::jobs(&cluster, None)
                .await
                .map(|jobs| jobs.into_iter().find(|job| job.id == id))
            {
                Ok(None) => gone_since = Some(Instant::now()),
                Ok(Some(job)) if job.is_pending && job.reason != last_reason => {
                    eprintln!("kfarm: job {id} waits in Slurm's queue ({})", job.reason);
                    last_reason = job.reason;
                }
                Ok(Some(_)) => {}
                Err(error) => tracing::debug!("cannot look for job {id}: {error}"),
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
