//! Reads one of the driver's `clang -cc1` jobs.

use super::flags::{self, Side};
use crate::depfile::DepfileRequest;
use crate::flags::{Argument, Stage};
use crate::recipe::Unsupported;
use crate::unit::Outputs;
use crate::unit::{Language, Unit};
use kfarm_process::Invocation;
use kfarm_target::Target;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// What every backend is given in place of the flags that depend on the user's folder and terminal.
pub const BACKEND_FLAGS: [&str; 3] = ["-cc1", "-fdebug-compilation-dir=.", "-fcolor-diagnostics"];

pub fn is_cc1(job: &Invocation) -> bool {
    job.args.first().is_some_and(|first| first == "-cc1")
}

pub(super) fn text(word: &OsStr) -> String {
    word.to_string_lossy().into_owned()
}

pub(super) fn unknown_step(job: &Invocation) -> Unsupported {
    Unsupported::Step(job.program.display().to_string())
}

/// The absolute path of a job's program. Actions need that, since each runs in a folder of its own.
pub(super) fn locate(job: &Invocation) -> Result<PathBuf, Unsupported> {
    let found = which::which(&job.program)
        .ok()
        .and_then(|path| std::path::absolute(path).ok());
    found.ok_or_else(|| Unsupported::Missing(job.program.display().to_string()))
}

/// The offload package that a host backend puts into its object.
pub(super) fn embedded_package(job: &Invocation) -> Option<&OsStr> {
    job.joined_value("-fembed-offload-object=")
}

pub(super) fn uses_lto(job: &Invocation) -> bool {
    job.joined_value("-flto").is_some() || job.joined_value("-foffload-lto").is_some()
}

/// A `clang -cc1` job with one input.
pub(super) struct Cc1<'a> {
    job: &'a Invocation,
    pub flags: Vec<Argument>,
    language: String,
    pub input: &'a OsStr,
}

impl<'a> Cc1<'a> {
    pub fn read(job: &'a Invocation, side: Side) -> Result<Self, Unsupported> {
        match job.args.split_last_chunk() {
            Some((words, [x, language, input])) if is_cc1(job) && x == "-x" => Ok(Self {
                job,
                flags: flags::sort(words, side)?,
                language: text(language),
                input,
            }),
            _ => Err(unknown_step(job)),
        }
    }

    /// The words of the flags that belong to any of the stages.
    pub fn words(&self, stages: &[Stage]) -> impl Iterator<Item = &OsString> {
        let flags = self
            .flags
            .iter()
            .filter(|flag| stages.contains(&flag.stage));
        flags.flat_map(|flag| &flag.words)
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsString> {
        self.flags
            .iter()
            .filter(move |flag| flag.name == name)
            .filter_map(|flag| flag.words.get(1))
    }

    pub fn target(&self) -> Option<Target> {
        Target::supported(self.job.value_of("-triple")?.to_str()?)
    }

    pub fn frontend_flags(&self) -> Vec<OsString> {
        self.words(&[
            Stage::Frontend,
            Stage::Backend,
            Stage::HostBackend,
            Stage::InPlace,
        ])
        .cloned()
        .collect()
    }

    pub fn backend_flags(&self) -> Vec<String> {
        self.words(&[Stage::Backend, Stage::HostBackend])
            .map(|word| text(word))
            .collect()
    }

    fn language(&self) -> Result<Language, Unsupported> {
        let known = [Language::C, Language::Cxx, Language::Hip, Language::Cuda]
            .into_iter()
            .find(|known| known.name() == self.language);
        known.ok_or_else(|| Unsupported::Language(self.language.clone()))
    }

    /// The unit that this host frontend starts and `backend` ends, without its devices. The two may
    /// be one job.
    pub fn unit(&self, backend: &Self) -> Result<Unit, Unsupported> {
        let clang = locate(self.job)?;
        let language = self.language()?;
        let emits_bitcode = backend.job.has("-emit-llvm-bc") && uses_lto(backend.job);
        let object = match backend.job.value_of("-o") {
            Some(object) if emits_bitcode || backend.job.has("-emit-obj") => object,
            _ => return Err(unknown_step(backend.job)),
        };

        Ok(Unit {
            clang,
            source: self.input.into(),
            language,
            outputs: Outputs {
                object: object.into(),
                split_debug: backend.job.value_of("-split-dwarf-output").map(Into::into),
                depfile: self.depfile(),
            },
            emits_bitcode,
            frontend_flags: self.frontend_flags(),
            backend_flags: backend.backend_flags(),
            in_place_flags: backend.words(&[Stage::InPlace]).cloned().collect(),
            base: None,
            precompiled: None,
            devices: Vec::new(),
            bundler: None,
        })
    }

    fn depfile(&self) -> Option<DepfileRequest> {
        Some(DepfileRequest {
            path: self.values("-dependency-file").last()?.into(),
            targets: self.values("-MT").cloned().collect(),
            phony: self.words(&[Stage::Depfile]).any(|word| word == "-MP"),
        })
    }
}
