//! One job's folder. Files in it have fixed, relative names, so no path of this machine reaches an output.

use crate::Agent;
use kfarm_proto::{Digest, Failure, FailureKind};
use kfarm_toolchain::{Invocation, RunError};
use std::fs;
use std::path::Path;
use tempfile::TempDir;

/// What every backend is given in place of the flags that depend on the user's folder and terminal.
pub(crate) const BACKEND_FLAGS: [&str; 3] = ["-cc1", "-fdebug-compilation-dir=.", "-fcolor-diagnostics"];

pub(crate) struct Workdir<'a> {
    agent: &'a Agent,
    folder: TempDir,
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

fn disk_failure(error: std::io::Error) -> Failure {
    Failure::environment(format!("the job's temporary folder failed: {error}"))
}

impl<'a> Workdir<'a> {
    pub fn new(agent: &'a Agent) -> Result<Self, Failure> {
        Ok(Self { agent, folder: TempDir::with_prefix_in("job-", &agent.scratch).map_err(disk_failure)? })
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), Failure> {
        fs::write(self.folder.path().join(name), contents).map_err(disk_failure)
    }

    pub async fn write_blob(&self, name: &str, digest: Option<&Digest>) -> Result<(), Failure> {
        self.write(name, &self.agent.store.blob(digest).await?)
    }

    /// Runs a tool in the folder, and returns its warnings.
    pub async fn run(&self, stage: &str, program: &Path, args: &[&str]) -> Result<String, Failure> {
        let mut command =
            Invocation { program: program.to_owned(), args: args.iter().map(Into::into).collect() }.command();
        command.current_dir(self.folder.path()).env("TMPDIR", self.folder.path());
        let finished = self.agent.limits.run(&mut command).await.map_err(|error| run_failure(stage, &error))?;
        let diagnostics = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
        if !finished.status.success() {
            let failure = Failure::new(FailureKind::Compiler, format!("{stage} failed ({})", finished.status));
            return Err(Failure { diagnostics, ..failure });
        }
        Ok(diagnostics)
    }

    /// Stores the job's output once it proves to be ELF. A file that is not `expected` would be lost to the user, so
    /// it fails the job.
    pub async fn output(&self, name: &str, expected: &[&str]) -> Result<(Digest, kfarm_image::Symbols), Failure> {
        for entry in fs::read_dir(self.folder.path()).map_err(disk_failure)? {
            let found = entry.map_err(disk_failure)?.file_name();
            if found != name && !expected.iter().any(|known| found == *known) {
                return Err(Failure::invalid(format!("a flag made the backend write {}", found.display())));
            }
        }
        let contents = fs::read(self.folder.path().join(name)).map_err(disk_failure)?;
        let unreadable = |error| Failure::new(FailureKind::Compiler, format!("the backend's output is {error}"));
        let symbols = kfarm_image::symbols(&contents).map_err(unreadable)?;
        Ok((self.agent.store.put_blob(contents.into()).await, symbols))
    }
}
