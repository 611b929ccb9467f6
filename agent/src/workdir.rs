//! One job's folder. Files in it have fixed, relative names, so no path of this machine reaches an
//! output.

use crate::agent::Agent;
use crate::guard;
use crate::tools::Tool;
use kfarm_cache::Store;
use kfarm_process::{Runner, exit_failure};
use kfarm_proto::{Digest, Failure};
use std::path::Path;
use tempfile::TempDir;
use tokio::process::Command;

/// Diagnostics travel in messages, and through Redis.
const MAX_DIAGNOSTICS_BYTES: usize = 4 << 20;

/// A file that is written to find out whether the disk is full.
const PROBE: &str = "probe";

pub(crate) struct Workdir<'a> {
    pub agent: &'a Agent,
    pub store: &'a Store,
    folder: TempDir,
}

impl<'a> Workdir<'a> {
    pub fn new(agent: &'a Agent, store: &'a Store) -> Result<Self, Failure> {
        let folder = TempDir::with_prefix_in("job-", &agent.scratch)?;
        Ok(Self {
            agent,
            store,
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, Failure> {
        fs_err::read(self.path().join(name)).map_err(Into::into)
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), Failure> {
        fs_err::write(self.path().join(name), contents).map_err(Into::into)
    }

    pub async fn write_blob(&self, name: &str, digest: Option<&Digest>) -> Result<(), Failure> {
        self.write(name, &self.store.blob(digest).await?)
    }

    /// The runner for the job's tools. The job already holds a slot.
    pub fn runner(&self) -> Runner<'_> {
        Runner::new(self.agent.limits)
            .traced()
            .with_temporary_folder(self.path())
    }

    /// Runs a tool in the folder, and returns its warnings. A tool that fails is an error.
    pub async fn run(&self, stage: &str, tool: &Tool, args: &[&str]) -> Result<String, Failure> {
        let mut command = Command::new(&tool.program);
        command.args(args).current_dir(self.path());
        // Looking up the names in a stack dump takes longer than the compile.
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let method = self
            .agent
            .watch_method
            .filter(|_| self.agent.must_guard(tool));
        let guard = method.map(|method| guard::watch(method, self.path(), &tool.files));
        let readable = (self.agent.confine && !tool.is_script).then_some(&tool.files[..]);
        let finished = self
            .runner()
            .confined_to(readable)
            .watched_by(guard.as_ref())
            .capture(stage, &mut command)
            .await?;

        let diagnostics = finished.stdout_text() + &finished.stderr_text();
        if diagnostics.len() > MAX_DIAGNOSTICS_BYTES {
            return Err(Failure::compiler(format!(
                "{stage} printed more than {MAX_DIAGNOSTICS_BYTES} bytes"
            )));
        }
        if finished.status.success() {
            return Ok(diagnostics);
        }
        // Tools report a full disk in many ways, or not at all.
        self.write(PROBE, &vec![0; 1 << 20])?;
        Err(exit_failure(stage, finished.status, diagnostics))
    }

    /// Reads the job's output. A file that is not `expected` would be lost to the user, so it fails
    /// the job.
    pub fn take_output(&self, name: &str, expected: &[&str]) -> Result<Vec<u8>, Failure> {
        for entry in fs_err::read_dir(self.path())? {
            let found = entry?.file_name();
            if found != name && found != PROBE && !expected.iter().any(|known| found == *known) {
                return Err(Failure::invalid(format!(
                    "a flag made the backend write {}",
                    found.display()
                )));
            }
        }
        // A tool that ran out of space may still have exited 0.
        self.write(PROBE, &[0])?;
        self.read(name)
    }

    /// Stores the job's output once it proves to be ELF, and returns its digest and its symbols.
    pub async fn store_elf_output(
        &self,
        name: &str,
        expected: &[&str],
    ) -> Result<(Digest, kfarm_image::Symbols), Failure> {
        let contents = self.take_output(name, expected)?;
        let symbols = kfarm_image::symbols(&contents)
            .map_err(|error| Failure::environment(format!("the backend's output is {error}")))?;
        Ok((self.store.put_blob(contents.into()).await?, symbols))
    }
}
