//! Runs a tool to its end. Dropping the run ends the tool and all that it started.

use crate::limits::Limits;
use crate::memory;
use crate::spool::Spool;
use crate::streams::{Stream, Streams};
use crate::tree::{self, Pauses, TICK};
use kfarm_proto::Cost;
use kfarm_telemetry::{OrLog, meter};
use kfarm_watch::{Watch, Watching};
use rustix::process::Pid;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;

/// What the dynamic loader prints about a library before it starts a program all the same.
const LOADER_WARNINGS: [&str; 2] = [
    "ERROR: ld.so: object ",
    ": no version information available (required by ",
];

#[derive(Debug)]
pub struct Finished<Text = Vec<u8>> {
    pub status: ExitStatus,
    pub stdout: Text,
    pub stderr: Text,
}

impl Finished {
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Such a line is about the machine. It must not fail a check, or be cached as a warning about
    /// the source.
    pub(crate) fn drop_loader_warnings(&mut self) {
        let mut kept = Vec::new();
        for line in self.stderr.split_inclusive(|&byte| byte == b'\n') {
            let text = String::from_utf8_lossy(line);
            if !text.starts_with(' ') && LOADER_WARNINGS.iter().any(|sign| text.contains(sign)) {
                tracing::debug!("the dynamic loader says: {text}");
            } else {
                kept.extend(line);
            }
        }
        self.stderr = kept;
    }
}

/// The watcher must have ended before the child is dropped, which may reap it.
struct Tool {
    watching: Option<Watching>,
    child: Child,
}

impl Tool {
    /// `None` once the tool has been waited for.
    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.child.id()? as i32)
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        self.id().into_iter().for_each(tree::end);
    }
}

/// Returns when the tool has worked for that long. Time in which it or this process is stopped does
/// not count.
async fn use_up(limit: Duration, tool: Option<Pid>) {
    let Some(mut pauses) = tool.filter(|_| limit != Limits::NONE.time).map(Pauses::of) else {
        return std::future::pending().await;
    };
    let mut left = limit;
    while !left.is_zero() {
        let step = left.min(TICK);
        tokio::time::sleep(step).await;
        if !pauses.has_lasted() {
            left -= step;
        }
    }
}

/// `is_confined` says that the command runs under Landlock. Returns `None` at the time limit.
pub(crate) async fn run(
    command: &mut Command,
    time_limit: Duration,
    streams: Streams,
    watch: Option<&Watch>,
    is_confined: bool,
) -> io::Result<Option<Finished<Spool>>> {
    let (mut stdout, for_stdout) = Stream::new(streams, io::stdout())?;
    let (mut stderr, for_stderr) = Stream::new(streams, io::stderr())?;
    let (on_end, watcher_ended) = oneshot::channel::<()>();
    let on_end = move || drop(on_end);
    let watching = watch
        .map(|watch| watch.attach(command.as_std_mut(), is_confined, on_end))
        .transpose()?;
    let child = match command.stdout(for_stdout).stderr(for_stderr).spawn() {
        Ok(child) => child,
        Err(error) => {
            watching
                .into_iter()
                .for_each(Watching::end_after_failed_start);
            return Err(error);
        }
    };
    let mut tool = Tool { child, watching };
    // The command still holds the tool's ends open.
    command.stdout(Stdio::null()).stderr(Stdio::null());

    let id = tool.id();
    let ended = async {
        drop(watcher_ended.await);
        let peak = match id {
            Some(child) => memory::peak_of(child)
                .await
                .or_log("cannot tell a tool's memory"),
            None => None,
        };
        let status = tool.child.wait().await?;
        // The kernel kills a process for want of memory before that has all that it needs.
        let was_killed = status.signal() == Some(libc::SIGKILL)
            || tool
                .watching
                .as_ref()
                .is_some_and(Watching::has_seen_a_kill);
        let memory = if was_killed {
            u64::MAX
        } else {
            peak.unwrap_or(0)
        };
        meter::spend(Cost { millis: 0, memory });
        io::Result::Ok(status)
    };
    let status = tokio::select! {
        biased;
        status = ended => status?,
        error = stdout.read() => return Err(error),
        error = stderr.read() => return Err(error),
        () = use_up(time_limit, id) => return Ok(None),
    };
    Ok(Some(Finished {
        status,
        stdout: stdout.finish(),
        stderr: stderr.finish(),
    }))
}
