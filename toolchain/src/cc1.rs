//! Reads one of the driver's `clang -cc1` jobs.

use crate::depfile::DepfileRequest;
use crate::flags::{self, Side, Stage};
use crate::listing::Invocation;
use crate::plan::{Language, Unit, Unsupported, locate, text, unknown_step, uses_lto};
use std::ffi::{OsStr, OsString};

/// A `clang -cc1` job with one input.
pub(crate) struct Cc1<'a> {
    flags: Vec<(Stage, &'a [OsString])>,
    language: String,
    pub input: &'a OsStr,
}

impl<'a> Cc1<'a> {
    pub fn read(job: &'a Invocation, side: Side) -> Result<Self, Unsupported> {
        match job.args.split_last_chunk() {
            Some((words, [x, language, input])) if job.is_cc1() && x == "-x" => {
                Ok(Self { flags: flags::sort(words, side)?, language: text(language), input })
            }
            _ => Err(unknown_step(job)),
        }
    }

    pub fn words(&self, stages: &[Stage]) -> impl Iterator<Item = &'a OsString> {
        self.flags.iter().filter(|(stage, _)| stages.contains(stage)).flat_map(|(_, words)| *words)
    }

    pub fn values(&self, flag: &str) -> impl Iterator<Item = &'a OsString> {
        self.flags.iter().filter(move |(_, words)| words[0] == flag).filter_map(|(_, words)| words.get(1))
    }

    pub fn frontend_flags(&self) -> Vec<OsString> {
        self.words(&[Stage::Frontend, Stage::Backend, Stage::HostBackend, Stage::InPlace]).cloned().collect()
    }

    pub fn backend_flags(&self) -> Vec<String> {
        self.words(&[Stage::Backend, Stage::HostBackend]).map(|word| text(word)).collect()
    }

    pub fn language(&self) -> Result<Language, Unsupported> {
        let known = [Language::C, Language::Cxx].into_iter().find(|known| known.name() == self.language);
        known.ok_or_else(|| Unsupported::Language(self.language.clone()))
    }

    /// The unit that this host frontend starts and `backend` ends, without devices. They may be one job.
    pub fn unit(&self, job: &Invocation, backend: &Self, backend_job: &Invocation) -> Result<Unit, Unsupported> {
        let emits_bitcode = backend_job.has("-emit-llvm-bc") && uses_lto(backend_job);
        let object = backend_job.value_of("-o").filter(|_| emits_bitcode || backend_job.has("-emit-obj"));
        Ok(Unit {
            clang: locate(job)?,
            source: self.input.into(),
            language: self.language()?,
            object: object.ok_or_else(|| unknown_step(backend_job))?.into(),
            emits_bitcode,
            split_debug: backend_job.value_of("-split-dwarf-output").map(Into::into),
            depfile: self.depfile(),
            frontend_flags: self.frontend_flags(),
            backend_flags: backend.backend_flags(),
            in_place_flags: backend.words(&[Stage::InPlace]).cloned().collect(),
            base: None,
            devices: Vec::new(),
        })
    }

    fn depfile(&self) -> Option<DepfileRequest> {
        self.values("-dependency-file").last().map(|path| DepfileRequest {
            path: path.into(),
            targets: self.values("-MT").cloned().collect(),
            phony: self.words(&[Stage::Depfile]).any(|word| word == "-MP"),
        })
    }
}
