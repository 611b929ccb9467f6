//! Runs a tool under a memory and a time limit. Dropping the run ends the tool and all that it
//! started.

use crate::heap;
use crate::terminal::Terminal;
use kfarm_watch::Watch;
use rustix::process::{self as sys, Pid, Resource, Rlimit, Signal};
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

/// How long a tool has to remove its temporary files before it is killed.
const GRACE: Duration = Duration::from_millis(500);

/// No tool has any use for a token, so a child gets one only if its command sets it.
const SECRETS: [&str; 2] = ["KFARM_TOKEN", "KFARM_AGENT_TOKEN"];

/// What LLVM, the C++ library, ptxas and the dynamic loader say when an allocation fails.
const OUT_OF_MEMORY: &[&str] = &[
    "LLVM ERROR: out of memory",
    "std::bad_alloc",
    "Memory allocation failure",
    "Cannot allocate memory",
    "failed to map segment",
    "cannot map zero-fill pages",
];

/// What the dynamic loader prints about a library before it starts a program all the same.
const LOADER_WARNINGS: [&str; 2] = [
    "ERROR: ld.so: object ",
    ": no version information available (required by ",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of address space for each process.
    pub memory: u64,
    /// Wall-clock time for each run.
    pub time: Duration,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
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
    fn drop_loader_warnings(&mut self) {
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

    fn ran_out_of_memory(&self) -> bool {
        if matches!(self.status.code(), Some(0 | 1)) {
            return false;
        }
        // Indented lines quote the user's source.
        self.stderr_text()
            .lines()
            .filter(|line| !line.starts_with(' '))
            .any(|line| OUT_OF_MEMORY.iter().any(|sign| line.contains(sign)))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("ran out of memory under a limit of {} MiB", .0 >> 20)]
    Memory(u64),
    #[error("ran past the time limit of {}", humantime::format_duration(*.0))]
    Time(Duration),
}

impl Limits {
    pub const NONE: Self = Self {
        memory: u64::MAX,
        time: Duration::MAX,
    };

    /// Runs the command and collects what it prints.
    pub(crate) async fn capture(
        self,
        command: &mut Command,
        watch: Option<&Watch>,
    ) -> Result<Finished, RunError> {
        pipe_outputs(command);
        let mut finished = self.run(command, watch).await?;
        if finished.ran_out_of_memory() {
            return Err(RunError::Memory(self.memory_limit()));
        }
        finished.drop_loader_warnings();
        Ok(finished)
    }

    /// As `capture`, but the command sees a terminal where this process has one.
    pub(crate) async fn relay(
        self,
        command: &mut Command,
        watch: Option<&Watch>,
    ) -> Result<Finished, RunError> {
        pipe_outputs(command);
        let Some(terminal) = Terminal::like_standard_error(command) else {
            return self.run(command, watch).await;
        };
        let ended = self.run(command, watch).await;
        let stderr = terminal.finish(command).await;
        Ok(Finished { stderr, ..ended? })
    }

    /// Runs the command with the streams that it was given.
    async fn run(self, command: &mut Command, watch: Option<&Watch>) -> Result<Finished, RunError> {
        self.apply(command);
        let (on_end, watcher_ended) = tokio::sync::oneshot::channel::<()>();
        // This outlives the group, since a tool that is told to end must be able to remove its
        // files.
        let watching = watch
            .map(|watch| watch.attach(command.as_std_mut(), move || drop(on_end)))
            .transpose()?;
        let mut group = Group(command.spawn()?);
        let stdout = read_all(group.0.stdout.take());
        let stderr = read_all(group.0.stderr.take());
        let status = async {
            if watching
                .as_ref()
                .is_some_and(|watching| watching.ends_before_wait())
            {
                drop(watcher_ended.await);
            }
            group.0.wait().await
        };
        let ended = tokio::time::timeout(self.time, async {
            tokio::try_join!(stdout, stderr, status)
        });
        let (stdout, stderr, status) = ended.await.map_err(|_| RunError::Time(self.time))??;
        Ok(Finished {
            status,
            stdout,
            stderr,
        })
    }

    /// A lower limit that the user set with `ulimit` still holds.
    fn memory_limit(self) -> u64 {
        sys::getrlimit(Resource::As)
            .current
            .map_or(self.memory, |inherited| inherited.min(self.memory))
    }

    #[expect(unsafe_code, reason = "limits can be set only between fork and exec")]
    fn apply(self, command: &mut Command) {
        let limit = Rlimit {
            current: Some(self.memory_limit()),
            maximum: sys::getrlimit(Resource::As).maximum,
        };
        let prepare = move || {
            sys::setrlimit(Resource::As, limit)?;
            // A backend's crash is an ordinary event, and its core would be as large as the
            // backend.
            sys::setrlimit(
                Resource::Core,
                Rlimit {
                    current: Some(0),
                    maximum: Some(0),
                },
            )?;
            // Covers a launcher that is killed outright. The signal comes when the spawning thread
            // ends, so tools are never started from a pool's threads.
            Ok(sys::set_parent_process_death_signal(Some(Signal::TERM))?)
        };
        for secret in SECRETS {
            if !command.as_std().get_envs().any(|(name, _)| name == secret) {
                command.env_remove(secret);
            }
        }
        // SAFETY: `prepare` only makes system calls, and neither allocates nor locks.
        unsafe { command.process_group(0).pre_exec(prepare) };
    }
}

fn pipe_outputs(command: &mut Command) {
    // A value that the user has set stands, even an empty one.
    if std::env::var_os(heap::VARIABLE).is_none() {
        command.env(heap::VARIABLE, heap::tuning(rustix::param::page_size()));
    }

    command.stdout(Stdio::piped()).stderr(Stdio::piped());
}

async fn read_all(stream: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    if let Some(mut stream) = stream {
        stream.read_to_end(&mut contents).await?;
    }
    Ok(contents)
}

/// A child that leads its own process group.
struct Group(Child);

impl Group {
    /// Waits out the grace period, or until the group is empty.
    fn ends(&mut self, group: Pid) -> bool {
        let start = Instant::now();
        while start.elapsed() < GRACE {
            if !matches!(self.0.try_wait(), Ok(None))
                && sys::test_kill_process_group(group).is_err()
            {
                return true;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        false
    }
}

impl Drop for Group {
    /// Blocks, so that the tool's folder is removed only after the tool has stopped writing to it.
    fn drop(&mut self) {
        let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) else {
            return;
        };
        for signal in [Signal::TERM, Signal::KILL] {
            if sys::kill_process_group(group, signal).is_err() || self.ends(group) {
                return;
            }
        }
    }
}
