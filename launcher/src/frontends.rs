//! Runs a unit's host and device frontends, each to textual IR.
//!
//! They match kernels by the source's inode, so they run on one machine, in the user's working folder.

use crate::stop::{Fallback, Stop};
use kfarm_agent::run_failure;
use kfarm_toolchain::depfile::{self, PASS_TARGET};
use kfarm_toolchain::{Finished, Limits, Slots, Unit};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tokio::process::Command;

pub(crate) struct Frontends<'a> {
    unit: &'a Unit,
    folder: TempDir,
    slots: &'a Slots,
    limits: Limits,
}

/// What one frontend made.
pub(crate) struct Pass {
    /// `None` when the source has an error.
    pub module: Option<String>,
    pub diagnostics: Vec<u8>,
    pub depfile: Vec<u8>,
}

fn read(path: &Path) -> Result<Vec<u8>, Stop> {
    fs::read(path).map_err(Stop::environment("read a frontend's output"))
}

fn failed(stage: &str, finished: &Finished) -> Stop {
    let message = format!("{stage} failed ({})", finished.status);
    let diagnostics = String::from_utf8_lossy(&finished.stderr).into_owned();
    Stop::Fallback(Fallback { code: "compiler-failed", message, diagnostics })
}

impl<'a> Frontends<'a> {
    pub fn new(unit: &'a Unit, scratch: &Path, slots: &'a Slots, limits: Limits) -> Result<Self, Stop> {
        let folder = TempDir::with_prefix_in("unit-", scratch).map_err(Stop::environment("make a temporary folder"))?;
        Ok(Self { unit, folder, slots, limits })
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn cc1(&self) -> Command {
        let mut command = Command::new(&self.unit.clang);
        command.args(["-cc1", "-disable-llvm-passes"]);
        command
    }

    async fn run(&self, stage: &str, command: &mut Command) -> Result<Finished, Stop> {
        let _slot = self.slots.acquire().await;
        Ok(self.limits.run(command).await.map_err(|error| run_failure(stage, &error))?)
    }

    async fn pass(&self, stage: &str, name: &str, flags: &[OsString], more: &[OsString]) -> Result<Pass, Stop> {
        let (module, depfile) = (self.file(&format!("{name}.ll")), self.file(&format!("{name}.d")));
        let mut command = self.cc1();
        command.args(flags).args(more).args(["-emit-llvm", "-o"]).arg(&module);
        if self.unit.depfile.is_some() {
            command.args(["-MT", PASS_TARGET, "-dependency-file"]).arg(&depfile);
        }
        let finished = self.run(stage, command.args(["-x", self.unit.language.name()]).arg(&self.unit.source)).await?;
        match finished.status.code() {
            Some(0) => Ok(Pass {
                module: Some(Self::read_module(&module)?),
                depfile: if self.unit.depfile.is_some() { read(&depfile)? } else { Vec::new() },
                diagnostics: finished.stderr,
            }),
            Some(1) => Ok(Pass { module: None, diagnostics: finished.stderr, depfile: Vec::new() }),
            _ => Err(failed(stage, &finished)),
        }
    }

    fn read_module(path: &Path) -> Result<String, Stop> {
        // Only comments hold bytes that are not ASCII.
        let text =
            String::from_utf8(read(path)?).unwrap_or_else(|text| String::from_utf8_lossy(text.as_bytes()).into());
        match kfarm_ir::assembly_reads_files(&text) {
            true => Err(Stop::fallback("assembly-reads-file", "assembly in the source includes another file")),
            false => Ok(text),
        }
    }

    pub async fn host(&self) -> Result<Pass, Stop> {
        let graph = ["-dependency-dot".into(), self.file("includes.dot").into()];
        self.pass("the host frontend", "host", &self.unit.frontend_flags, &graph).await
    }

    /// The paths that the host pass's headers may have, system headers included.
    pub fn included(&self) -> Result<Vec<PathBuf>, Stop> {
        Ok(depfile::graph_paths(&read(&self.file("includes.dot"))?))
    }

    /// The flags that tell a device frontend which kernels the host module has. It reads them from bitcode.
    pub async fn offload_table(&self, host: &str) -> Result<Vec<OsString>, Stop> {
        const STAGE: &str = "the assembly of the host's offload table";
        let Some(table) = kfarm_ir::offload_table(host) else { return Ok(Vec::new()) };
        let (text, bitcode) = (self.file("table.ll"), self.file("table.bc"));
        fs::write(&text, table).map_err(Stop::environment("write a temporary file"))?;
        let mut command = self.cc1();
        command.args(["-w", "-emit-llvm-bc", "-o"]).arg(&bitcode).args(["-x", "ir"]).arg(&text);
        let finished = self.run(STAGE, &mut command).await?;
        match finished.status.success() {
            true => Ok(vec!["-fopenmp-host-ir-file-path".into(), bitcode.into()]),
            false => Err(failed(STAGE, &finished)),
        }
    }

    /// One pass for each of the unit's devices, in their order.
    pub async fn devices(&self, table: &[OsString]) -> Result<Vec<Pass>, Stop> {
        let passes = self.unit.devices.iter().enumerate().map(|(number, device)| async move {
            self.pass("the device frontend", &format!("device{number}"), &device.frontend_flags, table).await
        });
        futures::future::try_join_all(passes).await
    }
}
