//! Runs sbatch, squeue and scancel.

use crate::{Error, Script};
use kfarm_process::Invocation;
use kfarm_telemetry::OrLog;
use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Defaults in the environment go before a script's own options.
const OVERRIDES: [(&str, &str); 11] = [
    ("--clusters", "SBATCH_CLUSTERS"),
    ("--partition", "SBATCH_PARTITION"),
    ("--account", "SBATCH_ACCOUNT"),
    ("--time", "SBATCH_TIMELIMIT"),
    ("--gres", "SBATCH_GRES"),
    ("--qos", "SBATCH_QOS"),
    ("--constraint", "SBATCH_CONSTRAINT"),
    ("--mem", "SBATCH_MEM_PER_NODE"),
    ("--job-name", "SBATCH_JOB_NAME"),
    ("--output", "SBATCH_OUTPUT"),
    ("--error", "SBATCH_ERROR"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub id: u64,
    pub is_pending: bool,
    /// Why the job is pending.
    pub reason: String,
}

/// A job that sbatch has accepted.
pub(crate) struct Accepted {
    pub id: u64,
    pub cluster: Cluster,
}

/// The cluster that a job went to, if that was chosen with `--clusters`. Its id means nothing on
/// another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cluster(pub Option<String>);

impl Cluster {
    fn flag(&self) -> Option<String> {
        Some(format!("--clusters={}", self.0.as_ref()?))
    }
}

pub(crate) fn spawn(command: &mut Command) -> Result<tokio::process::Child, Error> {
    let name = command.as_std().get_program().display().to_string();
    // The environment is not logged, since it may hold a token.
    tracing::debug!("running {}", Invocation::of_command(command.as_std()));
    command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::NoSlurm(name),
        _ => Error::Io(format!("run {name}"), error),
    })
}

async fn output(command: &mut Command, input: &[u8]) -> Result<String, Error> {
    let name = command.as_std().get_program().display().to_string();
    let mut child = spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true),
    )?;
    let talk = async {
        if let Some(mut stdin) = child.stdin.take() {
            // A command that does not read it all says why.
            stdin
                .write_all(input)
                .await
                .or_log("a command did not read all its input");
        }
        child.wait_with_output().await
    };
    let ended = tokio::time::timeout(TIMEOUT, talk)
        .await
        .unwrap_or_else(|late| Err(late.into()));
    let ended = ended.map_err(Error::io(format!("run {name}")))?;
    if ended.status.success() {
        Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
    } else {
        Err(Error::Command(
            name,
            String::from_utf8_lossy(&ended.stderr).trim().to_owned(),
        ))
    }
}

async fn sbatch(flag: &str, script: &Script, hidden: &[&str]) -> Result<String, Error> {
    let mut command = Command::new("sbatch");
    for (option, variable) in OVERRIDES {
        if script.has_option(option) {
            command.env_remove(variable);
        }
    }
    for variable in hidden {
        command.env_remove(variable);
    }
    output(command.args([flag, "--export=ALL"]), &script.text()?).await
}

/// Fails if Slurm would refuse the script.
pub(crate) async fn check(script: &Script) -> Result<(), Error> {
    sbatch("--test-only", script, &[]).await.map(drop)
}

/// The job gets this environment, without the variables in `hidden`.
pub(crate) async fn submit(script: &Script, hidden: &[&str]) -> Result<Accepted, Error> {
    let printed = sbatch("--parsable", script, hidden).await?;
    // A site's plugins may print before the id.
    let accepted = printed.lines().rev().find_map(read_accepted);
    accepted.ok_or_else(|| {
        Error::Command(
            "sbatch".into(),
            format!("it printed no job id, but {printed:?}"),
        )
    })
}

/// Reads `ID` or `ID;CLUSTER`.
fn read_accepted(line: &str) -> Option<Accepted> {
    let mut fields = line.trim().split(';');
    Some(Accepted {
        id: fields.next()?.parse().ok()?,
        cluster: Cluster(fields.next().map(str::to_owned)),
    })
}

/// This user's jobs that wait or run, of one name or of any.
pub(crate) async fn jobs(cluster: &Cluster, name: Option<&str>) -> Result<Vec<Job>, Error> {
    let mut command = Command::new("squeue");
    let defaults = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.to_string_lossy().starts_with("SQUEUE_"))
        .chain(["SLURM_CLUSTERS".into()]);
    for name in defaults {
        command.env_remove(name);
    }
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    let listed = output(
        command
            .args(["--noheader", "--all", "--format=%A %T %r", &user])
            .args(cluster.flag())
            .args(name.map(|name| format!("--name={name}"))),
        b"",
    )
    .await?;
    Ok(listed.lines().filter_map(read_job).collect())
}

/// Reads a line of squeue's: the id, the state and the reason.
fn read_job(line: &str) -> Option<Job> {
    let mut fields = line.trim().splitn(3, ' ');
    let id = fields.next()?.parse().ok()?;
    let state = fields.next()?;
    Some(Job {
        id,
        is_pending: state == "PENDING",
        reason: fields.next().unwrap_or_default().to_owned(),
    })
}

/// Cancels jobs. The call blocks, so that it can be called on the way out. A job that has ended
/// meanwhile is no error.
pub(crate) fn cancel(cluster: &Cluster, flags: &[&str], jobs: &[u64]) {
    if jobs.is_empty() {
        return;
    }
    let mut command = std::process::Command::new("scancel");
    command
        .arg("--quiet")
        .args(cluster.flag())
        .args(flags)
        .args(jobs.iter().map(u64::to_string));
    tracing::debug!("running {}", Invocation::of_command(&command));
    command.status().or_log("cannot run scancel");
}
