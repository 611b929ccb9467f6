//! A source file with the flags of its passes, as a launcher has it and as a message holds it.

use kfarm_proto::{Failure, Frontends, PassFlags};
use kfarm_toolchain::{Language, Unit};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SYSTEM_HEADERS: &str = "-sys-header-deps";

#[derive(Clone, Debug)]
pub struct Source {
    pub clang: PathBuf,
    pub folder: PathBuf,
    pub path: PathBuf,
    pub language: Language,
    /// The flags of each pass, the host's first.
    pub passes: Vec<Vec<OsString>>,
    pub depfile: bool,
    /// As `Frontends.base`.
    pub base: Option<PathBuf>,
    /// As `Frontends.aliases`.
    pub aliases: bool,
}

pub fn language(language: Language) -> kfarm_proto::Language {
    match language {
        Language::C => kfarm_proto::Language::C,
        Language::Cxx => kfarm_proto::Language::Cxx,
    }
}

impl Source {
    /// In the working folder.
    pub fn of_unit(unit: &Unit) -> Self {
        let passes = [&unit.frontend_flags].into_iter().chain(unit.devices.iter().map(|device| &device.frontend_flags));
        // At the end, wherever the driver put it, so that commands with and without `-MD` share their entries.
        let flags = |flags: &Vec<OsString>| {
            let others = flags.iter().filter(|flag| *flag != SYSTEM_HEADERS).cloned();
            others.chain(unit.lists_system_headers().then(|| SYSTEM_HEADERS.into())).collect()
        };
        Self {
            clang: unit.clang.clone(),
            folder: ".".into(),
            path: unit.source.clone(),
            language: unit.language,
            passes: passes.map(flags).collect(),
            depfile: true,
            base: unit.base.clone(),
            // Only a cached backend gains by them.
            aliases: !unit.devices.is_empty() && !unit.compiles_in_place(),
        }
    }

    pub fn of_job(clang: &Path, job: &Frontends) -> Result<Self, Failure> {
        let known = [Language::C, Language::Cxx].into_iter().find(|&known| language(known) == job.language());
        if job.passes.is_empty() || job.source.starts_with(['-', '@']) {
            return Err(Failure::invalid("the action has no pass, or a source that cannot be one"));
        }
        Ok(Self {
            clang: clang.to_owned(),
            folder: job.folder.clone().into(),
            path: job.source.clone().into(),
            language: known.ok_or_else(|| Failure::invalid("the action names no language"))?,
            passes: job.passes.iter().map(|pass| pass.flags.iter().map(Into::into).collect()).collect(),
            depfile: job.depfile,
            base: Some(&job.base).filter(|base| !base.is_empty()).map(Into::into),
            aliases: job.aliases,
        })
    }

    /// Whether the host code is instrumented for coverage or a profile, or is optimised by one.
    pub fn has_profile(&self) -> bool {
        let starts = ["-fprofile-instrument", "-fprofile-sample-use"];
        self.passes[0]
            .iter()
            .any(|flag| starts.iter().any(|start| flag.as_encoded_bytes().starts_with(start.as_bytes())))
    }

    /// `None` if a word is not UTF-8.
    pub fn to_job(&self) -> Option<Frontends> {
        let pass = |flags: &Vec<OsString>| {
            Some(PassFlags { flags: flags.iter().map(|flag| Some(flag.to_str()?.to_owned())).collect::<Option<_>>()? })
        };
        Some(Frontends {
            folder: std::path::absolute(&self.folder).ok()?.to_str()?.to_owned(),
            source: self.path.to_str()?.to_owned(),
            language: language(self.language).into(),
            passes: self.passes.iter().map(pass).collect::<Option<_>>()?,
            depfile: self.depfile,
            base: self.base.as_deref().map_or(Some(""), Path::to_str)?.to_owned(),
            aliases: self.aliases,
            ..Frontends::default()
        })
    }
}
