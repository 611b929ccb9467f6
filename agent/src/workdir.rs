//! One job's folder. Files in it have fixed, relative names, so no path of this machine reaches an output.

use crate::Agent;
use crate::tools::Tool;
use kfarm_cache::Store;
use kfarm_proto::{Digest, Failure, FailureKind};
use kfarm_toolchain::{RunError, confinement};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use tempfile::TempDir;
use tokio::process::Command;

/// What every backend is given in place of the flags that depend on the user's folder and terminal.
pub const BACKEND_FLAGS: [&str; 3] = ["-cc1", "-fdebug-compilation-dir=.", "-fcolor-diagnostics"];

/// Diagnostics travel in messages, and through Redis.
const MAX_DIAGNOSTICS_BYTES: usize = 4 << 20;

/// A file that tests whether the disk is full.
const PROBE: &str = "probe";

/// What the kernel sends for want of memory, and a batch system to every process of a job that must end.
const FROM_OUTSIDE: [Signal; 2] = [Signal::KILL, Signal::TERM];

pub(crate) struct Workdir<'a> {
    pub agent: &'a Agent,
    pub store: &'a Store,
    folder: TempDir,
}

/// What a trace calls a stage that messages describe so.
pub fn span_name(stage: &str) -> &str {
    match stage {
        "the device backend" | "the host backend" => "codegen",
        "LLVM's check of a piece" => "check",
        "the assembly of the host's offload table" => "offload table",
        other => other.trim_start_matches("the "),
    }
}

/// Describes a tool that did not get to exit by itself.
pub fn run_failure(stage: &str, error: &RunError) -> Failure {
    let kind = match error {
        RunError::Io(_) => FailureKind::Environment,
        RunError::Memory(_) => FailureKind::MemoryLimit,
        RunError::Time(_) => FailureKind::TimeLimit,
    };
    Failure::new(kind, format!("{stage} {error}"))
}

/// Describes a tool that ended badly by itself, or at the machine's hand.
pub fn exit_failure(stage: &str, status: std::process::ExitStatus, diagnostics: String) -> Failure {
    let by_machine = FROM_OUTSIDE.iter().any(|signal| status.signal() == Some(signal.as_raw()))
        || diagnostics.contains("No space left on device");
    let kind = if by_machine { FailureKind::Environment } else { FailureKind::Compiler };
    Failure { diagnostics, ..Failure::new(kind, format!("{stage} failed ({status})")) }
}

/// A temporary folder that other users of the machine cannot read, since it will hold the user's code.
pub fn scratch_folder() -> std::io::Result<TempDir> {
    let parent = std::path::absolute(std::env::temp_dir())?;
    tempfile::Builder::new().prefix("kfarm-").permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)
}

pub(crate) fn disk_failure(error: std::io::Error) -> Failure {
    Failure::environment(format!("the job's temporary folder failed: {error}"))
}

impl<'a> Workdir<'a> {
    pub fn new(agent: &'a Agent, store: &'a Store) -> Result<Self, Failure> {
        Ok(Self { agent, store, folder: TempDir::with_prefix_in("job-", &agent.scratch).map_err(disk_failure)? })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), Failure> {
        fs::write(self.path().join(name), contents).map_err(disk_failure)
    }

    pub async fn write_blob(&self, name: &str, digest: Option<&Digest>) -> Result<(), Failure> {
        self.write(name, &self.store.blob(digest).await?)
    }

    /// Runs a tool in the folder, and returns its warnings.
    pub async fn run(&self, stage: &str, tool: &Tool, args: &[&str]) -> Result<String, Failure> {
        let mut command = Command::new(&tool.program);
        command.args(args).current_dir(self.path()).env("TMPDIR", self.path());
        // Looking up the names in a stack dump takes longer than the compile.
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        if let Some(files) = tool.files.as_ref().filter(|_| self.agent.confine) {
            confinement::confine(&mut command, files, self.path()).map_err(Failure::environment)?;
        }
        let run = kfarm_telemetry::span(span_name(stage), self.agent.limits.run(&mut command));
        let finished = run.await.map_err(|error| run_failure(stage, &error))?;
        let diagnostics = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
        if diagnostics.len() > MAX_DIAGNOSTICS_BYTES {
            return Err(Failure::new(
                FailureKind::Compiler,
                format!("{stage} printed more than {MAX_DIAGNOSTICS_BYTES} bytes"),
            ));
        }
        if finished.status.success() {
            return Ok(diagnostics);
        }
        // Tools report a full disk in many ways, or not at all.
        self.write(PROBE, &vec![0; 1 << 20])?;
        Err(exit_failure(stage, finished.status, diagnostics))
    }

    /// The job's output. A file that is not `expected` would be lost to the user, so it fails the job.
    pub fn take(&self, name: &str, expected: &[&str]) -> Result<Vec<u8>, Failure> {
        for entry in fs::read_dir(self.path()).map_err(disk_failure)? {
            let found = entry.map_err(disk_failure)?.file_name();
            if found != name && found != PROBE && !expected.iter().any(|known| found == *known) {
                return Err(Failure::invalid(format!("a flag made the backend write {}", found.display())));
            }
        }
        // A tool that ran out of space may still have exited 0.
        self.write(PROBE, &[0])?;
        fs::read(self.path().join(name)).map_err(disk_failure)
    }

    /// Stores that output once it proves to be ELF.
    pub async fn output(&self, name: &str, expected: &[&str]) -> Result<(Digest, kfarm_image::Symbols), Failure> {
        let contents = self.take(name, expected)?;
        let unreadable = |error| Failure::environment(format!("the backend's output is {error}"));
        let symbols = kfarm_image::symbols(&contents).map_err(unreadable)?;
        Ok((self.store.put_blob(contents.into()).await?, symbols))
    }
}
