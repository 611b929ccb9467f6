//! Reads one of the driver's `clang -cc1` jobs.

use crate::depfile::DepfileRequest;
use crate::flags::{self, Side, Stage};
use crate::listing::Invocation;
use crate::plan::{Language, Unsupported, text, unknown_step};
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
        self.words(&[Stage::Frontend, Stage::Backend, Stage::HostBackend]).cloned().collect()
    }

    pub fn backend_flags(&self) -> Vec<String> {
        self.words(&[Stage::Backend, Stage::HostBackend]).map(|word| text(word)).collect()
    }

    pub fn language(&self) -> Result<Language, Unsupported> {
        let known = [Language::C, Language::Cxx].into_iter().find(|known| known.name() == self.language);
        known.ok_or_else(|| Unsupported::Language(self.language.clone()))
    }

    pub fn depfile(&self) -> Option<DepfileRequest> {
        self.values("-dependency-file").last().map(|path| DepfileRequest {
            path: path.into(),
            targets: self.values("-MT").cloned().collect(),
            phony: self.words(&[Stage::Depfile]).any(|word| word == "-MP"),
        })
    }
}
