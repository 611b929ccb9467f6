//! Outside an allocation: submits the script, and shows its output as if it ran here.

use crate::script::stream_to;
use crate::{Error, Script, commands, private_folder};
use kfarm_settings::{AGENT_TOKEN, REDIS_URL, Settings, TOKEN};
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
            self.offset += std::io::copy(&mut file, &mut out).unwrap_or(0);
            let _ = out.flush();
        }
    }
}

/// Cancels the job, unless it was seen to end.
struct Submitted(Vec<u64>);

impl Drop for Submitted {
    fn drop(&mut self) {
        commands::cancel(&[], &self.0);
    }
}

/// Tells the process that submitted this job, if one did, how the command ended.
pub fn leave_status(status: u8) {
    if let Some(path) = std::env::var_os(STATUS_FILE) {
        // Without it, that process reports that the job was cut short.
        let _ = std::fs::write(path, format!("{status}\n"));
    }
}

/// Returns the command's exit status. Dropping it cancels the job.
pub async fn submit_and_follow(settings: &Settings, mut script: Script) -> Result<u8, Error> {
    let folder = private_folder(settings, "job-")?;
    let (status_file, [mut out, mut err]) = (
        folder.path().join("status"),
        ["out", "err"].map(|name| Tail {
            path: folder.path().join(name),
            offset: 0,
        }),
    );
    script.options.extend([
        stream_to("--output", folder.path(), "out")?,
        stream_to("--error", folder.path(), "err")?,
    ]);
    script
        .variables
        .push((STATUS_FILE, status_file.clone().into()));
    let id = commands::submit(&script, &[TOKEN.name, AGENT_TOKEN.name, REDIS_URL.name]).await?;
    let mut submitted = Submitted(vec![id]);
    eprintln!("kfarm: submitted Slurm job {id}");

    let (start, mut next_poll, mut gone_since, mut last_reason) =
        (Instant::now(), Duration::from_secs(2), None, String::new());
    loop {
        let status = std::fs::read_to_string(&status_file)
            .ok()
            .and_then(|text| text.strip_suffix('\n')?.parse().ok());
        out.copy_to(std::io::stdout());
        err.copy_to(std::io::stderr());
        if let Some(status) = status {
            submitted.0.clear();
            return Ok(status);
        }
        if gone_since.is_some_and(|since: Instant| since.elapsed() > LAG) {
            submitted.0.clear();
            let cause = match err.path.exists() {
                true => {
                    "it was cancelled or pre-empted, or reached its time limit. What it compiled is in the cache"
                }
                false => {
                    "it wrote nothing. It was cancelled before it began, or its nodes do not see KFARM_DIR"
                }
            };
            return Err(Error::Refused(format!(
                "Slurm job {id} ended before the command did: {cause}"
            )));
        }
        if start.elapsed() > next_poll && gone_since.is_none() {
            next_poll =
                start.elapsed() + (start.elapsed() / 4).clamp(Duration::from_secs(1), MAX_PAUSE);
            // A controller that does not answer says nothing of the job.
            match commands::jobs(None)
                .await
                .map(|jobs| jobs.into_iter().find(|job| job.id == id))
            {
                Ok(None) => gone_since = Some(Instant::now()),
                Ok(Some(job)) if job.is_pending && job.reason != last_reason => {
                    eprintln!("kfarm: job {id} waits in Slurm's queue ({})", job.reason);
                    last_reason = job.reason;
                }
                _ => {}
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
