//! Runs the frontends, each to textual IR with its kernels under their final names.
//!
//! They match kernels by the source's inode, so they run on one machine, in the user's working folder.

use super::file_ids;
use super::source::Source;
use crate::facts::{self, Start};
use crate::workdir::{disk_failure, exit_failure, run_failure, span_name};
use futures::future::{join_all, try_join_all};
use kfarm_cache::Store;
use kfarm_ir::{Aliases, HostModule, Naming};
use kfarm_proto::{Facts, Failure, FailureKind, FrontendsResult, Pass};
use kfarm_toolchain::depfile::{self, PASS_TARGET};
use kfarm_toolchain::flags::Inputs;
use kfarm_toolchain::{Finished, Limits, Slots, confinement};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// The magic number, and a module block that ends at once.
const EMPTY_BITCODE: &[u8] = b"BC\xC0\xDE\x21\x0C\0\0\x01\0\0\0\0\0\0\0";

pub struct Frontends<'a> {
    pub source: Source,
    /// An empty folder for the passes' files.
    pub scratch: &'a Path,
    pub store: &'a Store,
    pub slots: &'a Slots,
    pub limits: Limits,
    /// Confine the passes to reading these.
    pub readable: Option<Vec<PathBuf>>,
}

/// What the device passes and the final check need of the host pass.
pub struct Host {
    unit: u64,
    entries: Vec<String>,
    /// As `FrontendsResult.entry_files`.
    entry_files: Vec<String>,
    naming: Naming,
    /// Absent without a kernel or a device variable.
    pub table: Option<String>,
}

/// Device passes whose kernels still have clang's names.
pub struct Unnamed(Vec<(Pass, Option<Vec<u8>>)>);

impl Host {
    /// What is known before the device passes have run.
    pub fn result(&self, pass: Pass) -> FrontendsResult {
        let (entries, entry_files) = (self.entries.clone(), self.entry_files.clone());
        FrontendsResult { passes: vec![pass], unit: self.unit, entries, entry_files, ..FrontendsResult::default() }
    }
}

fn failed(stage: &str, finished: &Finished) -> Failure {
    exit_failure(stage, finished.status, String::from_utf8_lossy(&finished.stderr).into_owned())
}

fn module_text(bytes: Vec<u8>) -> Result<String, Failure> {
    // Only comments hold bytes that are not ASCII.
    let text = String::from_utf8(bytes).unwrap_or_else(|text| String::from_utf8_lossy(text.as_bytes()).into());
    match kfarm_ir::assembly_reads_files(&text) {
        true => Err(Failure::new(FailureKind::NotCacheable, "assembly in the source includes another file")),
        false => Ok(text),
    }
}

impl Frontends<'_> {
    pub(super) fn file(&self, pass: usize, extension: &str) -> PathBuf {
        self.scratch.join(format!("pass{pass}.{extension}"))
    }

    pub(super) fn cc1(&self) -> Result<Command, Failure> {
        let mut command = Command::new(&self.source.clang);
        command.arg("-cc1").current_dir(&self.source.folder);
        if let Some(readable) = &self.readable {
            confinement::confine(&mut command, readable, self.scratch).map_err(Failure::environment)?;
        }
        Ok(command)
    }

    pub(super) async fn run(&self, stage: &str, command: &mut Command) -> Result<Finished, Failure> {
        let _slot = self.slots.acquire().await;
        kfarm_telemetry::work(span_name(stage), self.limits.run(command))
            .await
            .map_err(|error| run_failure(stage, &error))
    }

    /// The pass without its output, and that output unless the source has an error.
    pub(super) async fn pass(&self, number: usize, action: &[OsString]) -> Result<(Pass, Option<Vec<u8>>), Failure> {
        let stage = match number {
            _ if action.first().is_some_and(|first| first == "-E") => "the preprocessor",
            0 => "the host frontend",
            _ => "the device frontend",
        };
        let Source { passes, language, path, depfile, .. } = &self.source;
        let mut command = self.cc1()?;
        command.args(&passes[number]).args(action).arg("-o").arg(self.file(number, "out"));
        command.arg("-dependency-dot").arg(self.file(number, "dot"));
        if *depfile {
            command.args(["-MT", PASS_TARGET, "-dependency-file"]).arg(self.file(number, "d"));
        }
        let finished = self.run(stage, command.args(["-x", language.name()]).arg(path)).await?;
        let read = |extension| fs::read(self.file(number, extension)).map_err(disk_failure);
        let (output, depfile) = match finished.status.code() {
            Some(0) => (Some(read("out")?), if *depfile { read("d")? } else { Vec::new() }),
            Some(1) => (None, Vec::new()),
            _ => return Err(failed(stage, &finished)),
        };
        Ok((Pass { output: None, diagnostics: finished.stderr.into(), depfile: depfile.into() }, output))
    }

    fn to_ir() -> Vec<OsString> {
        vec!["-emit-llvm".into(), "-disable-llvm-passes".into()]
    }

    /// The paths that a finished pass's headers may have, system headers included.
    pub(super) fn included(&self, pass: usize) -> Result<Vec<PathBuf>, Failure> {
        Ok(depfile::graph_paths(&fs::read(self.file(pass, "dot")).map_err(disk_failure)?))
    }

    /// What the finished passes saw. `may_assemble` if they gave an object, whose IR nothing has checked.
    pub fn facts(&self, passes: &[Pass], start: Start, may_assemble: bool) -> Result<Facts, Failure> {
        let Source { folder, path, .. } = &self.source;
        let inputs = Inputs::of(&self.source.passes);
        // The graph lacks what a precompiled header read, and a depfile may lack the system's headers. Only a depfile's
        // paths are sure, so one of those that is gone must count.
        let mut possible = BTreeSet::new();
        for number in 0..passes.len() {
            let graph = self.included(number)?;
            possible.extend(
                graph.iter().flat_map(|file| Some(inputs.sysroot.as_ref()?.join(file.strip_prefix("/").ok()?))),
            );
            possible.extend(graph);
        }
        let places = || inputs.folders.iter().map(PathBuf::as_path).chain([Path::new("")]);
        possible.extend(inputs.forced.iter().flat_map(|name| places().map(move |place| place.join(name))));
        possible.retain(|file| folder.join(file).is_file());
        possible.extend(passes.iter().flat_map(|pass| depfile::paths(&pass.depfile)).chain([path.clone()]));
        let mut facts = facts::gather(folder, &inputs, &possible, start, may_assemble);
        if self.source.passes.len() > 1 && self.source.has_profile() {
            facts::add_inodes(&mut facts, folder);
        }
        Ok(facts)
    }

    /// Compiles a plain file in one step. `action` says to what. There is no output when the source has an error.
    pub async fn object(&self, action: &[OsString]) -> Result<Pass, Failure> {
        let (mut pass, object) = self.pass(0, action).await?;
        if let Some(object) = object {
            if !object.starts_with(kfarm_image::BITCODE_MAGIC) {
                kfarm_image::symbols(&object).map_err(Failure::environment)?;
            }
            pass.output = Some(self.store.put_blob(object.into()).await?);
        }
        Ok(pass)
    }

    /// Each pass's depfile, from the preprocessor alone. `None` if that fails, or might list other files.
    pub async fn depfiles(&self) -> Option<Vec<Vec<u8>>> {
        let passes = &self.source.passes;
        (!passes.iter().flatten().any(|flag| flag == "-include-pch")).then_some(())?;
        let action = ["-E", "-dM"].map(OsString::from);
        let ended = join_all((0..passes.len()).map(|number| self.pass(number, &action))).await;
        ended
            .into_iter()
            .map(|ended| ended.ok().and_then(|(pass, output)| output.map(|_| pass.depfile.into())))
            .collect()
    }

    /// There is no `Host` when the source has an error.
    pub async fn host(&self) -> Result<(Pass, Option<Host>), Failure> {
        let (mut pass, output) = self.pass(0, &Self::to_ir()).await?;
        let Some(text) = output.map(module_text).transpose()? else { return Ok((pass, None)) };
        let module = HostModule::parse(&text).map_err(Failure::invalid)?;
        let (naming, files) = file_ids::naming(&module, &self.source, &self.included(0)?);
        let entries: Vec<String> = module.entries().iter().map(|entry| naming.apply(entry)).collect();
        let named = match self.source.has_profile() {
            true => naming.apply_to_entries(module.text()),
            false => naming.apply(module.text()),
        };
        let output = if self.source.aliases { Aliases::of(&entries).hide(named) } else { named };
        pass.output = Some(self.store.put_blob(output.into()).await?);
        let file = |entry: &String| Naming::inode_of(entry).and_then(|inode| files.get(&inode)).cloned();
        let entry_files = module.entries().iter().map(|entry| file(entry).unwrap_or_default()).collect();
        Ok((
            pass,
            Some(Host { unit: naming.unit().0, entries, entry_files, naming, table: kfarm_ir::offload_table(&text) }),
        ))
    }

    async fn assemble_table(&self, table: &str, bitcode: &Path) -> Result<(), Failure> {
        const STAGE: &str = "the assembly of the host's offload table";
        let text = self.scratch.join("table.ll");
        fs::write(&text, table).map_err(disk_failure)?;
        let mut command = self.cc1()?;
        command.args(["-w", "-emit-llvm-bc", "-disable-llvm-passes", "-o"]).arg(bitcode).args(["-x", "ir"]).arg(&text);
        let finished = self.run(STAGE, &mut command).await?;
        if finished.status.success() { Ok(()) } else { Err(failed(STAGE, &finished)) }
    }

    /// What makes a device frontend give its module, for a host module with this table.
    pub(super) async fn to_device_ir(&self, table: Option<&str>) -> Result<Vec<OsString>, Failure> {
        let bitcode = self.scratch.join("table.bc");
        match table {
            Some(table) => self.assemble_table(table, &bitcode).await?,
            // Without any host module, clang leaves the device runtime's settings out.
            None => fs::write(&bitcode, EMPTY_BITCODE).map_err(disk_failure)?,
        }
        Ok([Self::to_ir(), vec!["-fopenmp-host-ir-file-path".into(), bitcode.into()]].concat())
    }

    /// The device passes, for a host module with this table.
    pub async fn unnamed_devices(&self, table: Option<&str>) -> Result<Unnamed, Failure> {
        let action = self.to_device_ir(table).await?;
        try_join_all((1..self.source.passes.len()).map(|number| self.pass(number, &action))).await.map(Unnamed)
    }

    /// The module of a device pass that is handed the host's whole module, as the driver does it.
    pub async fn stock_device_module(&self, number: usize) -> Result<String, Failure> {
        let failed = || Failure::new(FailureKind::Compiler, "the stock frontends fail");
        self.pass(0, &["-emit-llvm-bc".into(), "-disable-llvm-passes".into()]).await?.1.ok_or_else(failed)?;
        let action = [Self::to_ir(), vec!["-fopenmp-host-ir-file-path".into(), self.file(0, "out").into()]].concat();
        module_text(self.pass(number, &action).await?.1.ok_or_else(failed)?)
    }

    pub async fn name(&self, host: &Host, passes: Unnamed) -> Result<Vec<Pass>, Failure> {
        let mut named = Vec::new();
        for (mut pass, output) in passes.0 {
            if let Some(text) = output.map(module_text).transpose()? {
                pass.output = Some(self.store.put_blob(host.naming.apply(&text).into()).await?);
            }
            named.push(pass);
        }
        Ok(named)
    }

    pub async fn devices(&self, host: &Host) -> Result<Vec<Pass>, Failure> {
        if host.table.is_none() && self.source.passes.len() > 1 && self.may_lack_device_code()? {
            let action = self.to_device_ir(None).await?;
            let short = join_all((1..self.source.passes.len()).map(|number| self.short_pass(number, &action))).await;
            if let Some(passes) = short.into_iter().collect() {
                return self.name(host, Unnamed(passes)).await;
            }
        }
        self.name(host, self.unnamed_devices(host.table.as_deref()).await?).await
    }
}
