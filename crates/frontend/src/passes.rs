//! Runs one pass of `clang -cc1` over a source. Pass 0 is the host's, and the others are the
//! devices'.

use crate::source::Source;
use futures::future::try_join_all;
use kfarm_telemetry::OrLog;

use kfarm_cache::{DiskCache, Store};
use kfarm_compiler::depfile::{self, PASS_TARGET};
use kfarm_inputs::{Observation, Observed};
use kfarm_process::{Runner, exit_failure, tells_of_a_full_disk};
use kfarm_proto::{Failure, Pass};

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// The flags that make a pass print its module, not optimised.
pub(crate) const TO_IR: [&str; 2] = ["-emit-llvm", "-disable-llvm-passes"];

/// What every pass over one source needs.
pub struct Frontends<'a> {
    pub source: Source,
    /// An empty folder for the passes' files.
    pub scratch: &'a Path,
    pub store: &'a Store,
    pub runner: Runner<'a>,
}

/// A pass that has ended, and whose output is not in the store yet.
pub struct RawPass {
    pub(crate) pass: Pass,
    /// `None` if the source has an error.
    pub(crate) output: Option<Vec<u8>>,
}

/// The text of a module. A module whose assembly includes a file is refused, since no key would
/// cover that.
pub(crate) fn module_text(bytes: Vec<u8>) -> Result<String, Failure> {
    // Only comments hold bytes that are not ASCII.
    let text = bstr::ByteVec::into_string_lossy(bytes);
    if kfarm_ir::assembly_reads_files(&text) {
        return Err(Failure::not_cacheable(
            "assembly in the source includes another file",
        ));
    }
    Ok(text)
}

impl Frontends<'_> {
    /// The path of one of a pass's temporary files.
    pub(crate) fn file(&self, pass: usize, extension: &str) -> PathBuf {
        self.scratch.join(format!("pass{pass}.{extension}"))
    }

    fn read(&self, pass: usize, extension: &str) -> Result<Vec<u8>, Failure> {
        fs_err::read(self.file(pass, extension)).map_err(Into::into)
    }

    pub(crate) fn cc1(&self) -> Command {
        let mut command = Command::new(&self.source.clang);
        command
            .arg("-cc1")
            .current_dir(self.source.reach(Path::new("")));
        if self.source.folder.is_absolute() {
            command.env("PWD", &self.source.folder);
        }
        command
    }

    /// Runs a pass. `action` says what it is to make, as `-E` does.
    pub(crate) async fn run_pass(
        &self,
        number: usize,
        action: &[OsString],
    ) -> Result<RawPass, Failure> {
        let (pass, has_output) = self.run_to_file(number, action).await?;
        let output = has_output.then(|| self.read(number, "out")).transpose()?;
        Ok(RawPass { pass, output })
    }

    /// Also returns whether the pass has left its output, which it does unless the source has an error.
    async fn run_to_file(
        &self,
        number: usize,
        action: &[OsString],
    ) -> Result<(Pass, bool), Failure> {
        let stage = match number {
            _ if action.first().is_some_and(|first| first == "-E") => "the preprocessor",
            0 => "the host frontend",
            _ => "the device frontend",
        };
        let source = &self.source;
        let mut command = self.cc1();
        command.args(&source.passes[number]).args(action);
        command.arg("-o").arg(self.file(number, "out"));
        command.arg("-dependency-dot").arg(self.file(number, "dot"));
        if source.depfile {
            command
                .args(["-MT", PASS_TARGET, "-dependency-file"])
                .arg(self.file(number, "d"));
        }
        command
            .args(["-x", source.language.name()])
            .arg(&source.path);

        let finished = self.runner.capture(stage, &mut command).await?;
        let has_output = match finished.status.code() {
            Some(0) => true,
            Some(1) if !tells_of_a_full_disk(&finished.stderr_text()) => false,
            _ => return Err(exit_failure(stage, finished.status, finished.stderr_text())),
        };
        let mut pass = Pass {
            diagnostics: finished.stderr.into(),
            ..Pass::default()
        };
        // Clang writes a depfile even after an error, unless a header is missing.
        if source.depfile && (has_output || self.file(number, "d").exists()) {
            pass.depfile = self.read(number, "d")?.into();
        }
        Ok((pass, has_output))
    }

    /// Runs a pass that gives a module. With a precompiled header, it fails if the source has an error, or if
    /// `is_sound` turns the module down. All passes must then run on the header's text, since clang numbers unnamed
    /// types in another order there.
    pub(crate) async fn run_to_module(
        &self,
        number: usize,
        action: &[OsString],
        is_sound: impl Fn(&str) -> bool,
    ) -> Result<RawPass, Failure> {
        let Some(header) = &self.source.precompiled else {
            return self.run_pass(number, action).await;
        };
        let mut action = action.to_vec();
        action.extend(["-include-pch".into(), header.files[number].clone().into()]);

        let ended = self.run_pass(number, &action).await?;
        if let Some(module) = ended.output.as_deref().map(String::from_utf8_lossy)
            && is_sound(&module)
            && !header.may_show(
                &module,
                &ended.pass.diagnostics,
                &self.read_as_text(number)?,
            )
        {
            return Ok(ended);
        }
        Err(Failure::invalid(format!(
            "pass {number} needs the header's text"
        )))
    }

    /// Which file has included which in a finished pass, as `-dependency-dot` writes it.
    pub fn graph(&self, pass: usize) -> Result<Vec<u8>, Failure> {
        self.read(pass, "dot")
    }

    /// The paths that a finished pass's headers may have, system headers included.
    fn read_as_text(&self, pass: usize) -> Result<Vec<PathBuf>, Failure> {
        Ok(depfile::graph_paths(&self.graph(pass)?))
    }

    /// The same, with those that the host had precompiled.
    pub(crate) fn included(&self, pass: usize) -> Result<Vec<PathBuf>, Failure> {
        let precompiled = self
            .source
            .precompiled
            .iter()
            .flat_map(|header| header.included.clone());
        Ok(precompiled.chain(self.read_as_text(pass)?).collect())
    }

    /// Compiles a plain file in one step. `action` says to what. Returns the output's path, unless the source has an error.
    pub async fn compile_plain(
        &self,
        action: &[OsString],
    ) -> Result<(Pass, Option<PathBuf>), Failure> {
        let (pass, has_output) = self.run_to_file(0, action).await?;
        Ok((pass, has_output.then(|| self.file(0, "out"))))
    }

    /// Runs only each pass's preprocessor. Returns `None` if that fails, or might list other files.
    pub async fn preprocess(&self) -> Option<Vec<Pass>> {
        let action = ["-E", "-dM"].map(OsString::from);
        let runs = (0..self.source.passes.len()).map(|number| self.run_to_file(number, &action));
        if self.source.has_precompiled_header() {
            return None;
        }
        let ended = try_join_all(runs)
            .await
            .or_log("cannot list the source's headers")?;
        ended
            .into_iter()
            .map(|(pass, has_output)| has_output.then_some(pass))
            .collect()
    }

    /// What the passes read and wrote, once they have all ended.
    pub async fn observed(&self, observation: &Observation, cache: Option<&DiskCache>) -> Observed {
        let source = &self.source;
        let mut observed = observation.finish(cache).await;
        let snapshot = &mut observed.snapshot;
        if source.passes.len() > 1 && source.has_profile() {
            // Profiles and coverage records hold clang's own names of kernels, which hold inodes.
            snapshot.pin_inodes(&source.folder);
        }
        // Clang reads other files too, such as lists of functions.
        let included = (0..source.passes.len()).flat_map(|pass| self.included(pass));
        let as_text: HashSet<PathBuf> = included
            .flatten()
            .chain([source.path.clone()])
            .map(|path| Path::new(".").join(path))
            .collect();
        snapshot.heed_comments(|path| !as_text.contains(&Path::new(".").join(path)));
        if let Some(header) = &source.precompiled {
            snapshot.depend_on(&header.snapshot);
        }
        observed
    }
}
