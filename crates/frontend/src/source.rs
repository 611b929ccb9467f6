//! A source file with the flags of its passes, as a launcher has it and as a message holds it.

use crate::precompiled::PrecompiledHeader;
use kfarm_compiler::clang::flags::{self, Side};
use kfarm_compiler::{Language, Unit, comments, starts_with_any};
use kfarm_inputs::View;
use kfarm_proto::{Digest, Failure, Frontends, PassFlags};
use kfarm_telemetry::OrLog;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SYSTEM_HEADERS: &str = "-sys-header-deps";

#[derive(Clone, Debug)]
pub struct Source {
    pub clang: PathBuf,
    /// The working folder.
    pub folder: PathBuf,
    pub path: PathBuf,
    pub language: Language,
    /// The flags of each pass, the host's first.
    pub passes: Vec<Vec<OsString>>,
    /// Each pass is to list the files that it read.
    pub depfile: bool,
    /// The base folder, from which kernels are named.
    pub base: Option<PathBuf>,
    /// The host module may use aliases for its kernels' names. See `kfarm_ir::Aliases`.
    pub aliases: bool,
    /// It stands for the text of the first headers, in passes that give a module.
    pub precompiled: Option<PrecompiledHeader>,
    /// The files that a client has sent. Every path above is then the client's.
    pub view: Option<Arc<View>>,
}

/// Accepts only the flags that may travel to an agent.
pub fn check_flags(job: &Frontends) -> Result<(), Failure> {
    for (number, pass) in job.passes.iter().enumerate() {
        let side = if number == 0 {
            Side::Host
        } else {
            Side::Device
        };
        flags::check_frontend(&pass.flags, side).map_err(Failure::invalid)?;
    }
    Ok(())
}

/// Moves `-sys-header-deps` to the end, so that commands with and without `-MD` share their
/// entries.
fn pass_flags(flags: &[OsString], lists_system_headers: bool) -> Vec<OsString> {
    let mut flags = flags.to_vec();
    flags.retain(|flag| flag != SYSTEM_HEADERS);
    if lists_system_headers {
        flags.push(SYSTEM_HEADERS.into());
    }
    flags
}

/// Under a base folder, the id of a HIP or CUDA unit comes from relative paths, which another project may have too. So
/// the source's code goes into it.
fn with_own_id(mut flags: Vec<OsString>, unit: &Unit) -> Vec<OsString> {
    if let Some(id) = flags
        .iter_mut()
        .find(|flag| unit.base.is_some() && starts_with_any(flag, "-cuid="))
    {
        let text = kfarm_inputs::text_of(&unit.source).unwrap_or_default();
        id.push(
            comments::code_digest(&text)
                .unwrap_or_else(|| Digest::of(&text))
                .to_string(),
        );
    }
    flags
}

impl Source {
    /// The source of a unit, in this process's working folder.
    pub fn of_unit(unit: &Unit) -> Self {
        let of_devices = unit.devices.iter().map(|device| &device.frontend_flags);
        let passes = [&unit.frontend_flags].into_iter().chain(of_devices);
        Self {
            clang: unit.clang.clone(),
            folder: ".".into(),
            path: unit.source.clone(),
            language: unit.language,
            passes: passes
                .map(|flags| pass_flags(flags, unit.lists_system_headers()))
                .map(|flags| with_own_id(flags, unit))
                .collect(),
            depfile: true,
            base: unit.base.clone(),
            // Only a cached backend gains by aliases.
            aliases: !unit.devices.is_empty()
                && unit.bundler.is_none()
                && !unit.compiles_in_place(),
            precompiled: None,
            view: None,
        }
    }

    pub fn of_job(clang: &Path, job: &Frontends) -> Result<Self, Failure> {
        if job.passes.is_empty() || job.source.starts_with(['-', '@']) {
            return Err(Failure::invalid(
                "the action has no pass, or a source that cannot be one",
            ));
        }
        Ok(Self {
            clang: clang.to_owned(),
            folder: job.folder.clone().into(),
            path: job.source.clone().into(),
            language: Language::of_message(job.language())
                .ok_or_else(|| Failure::invalid("the action names no language"))?,
            passes: job
                .passes
                .iter()
                .map(|pass| pass.flags.iter().map(Into::into).collect())
                .collect(),
            depfile: job.depfile,
            base: Some(&job.base)
                .filter(|base| !base.is_empty())
                .map(Into::into),
            aliases: job.aliases,
            precompiled: None,
            view: None,
        })
    }

    /// The path by which this process reaches one that a pass names.
    pub(crate) fn reach(&self, path: &Path) -> PathBuf {
        let path = self.folder.join(path);
        match &self.view {
            Some(view) => view.reach(&path),
            None => path,
        }
    }

    /// The absolute path without links, as the user's machine has it.
    pub(crate) fn real_path(&self, path: &Path) -> PathBuf {
        let path = self.folder.join(path);
        match &self.view {
            Some(view) => view.real_path(&path),
            None => path.canonicalize().unwrap_or(path),
        }
    }

    /// Whether the host code is instrumented for coverage or a profile, or is optimised by one.
    pub fn has_profile(&self) -> bool {
        self.passes[0]
            .iter()
            .map(|flag| flag.as_encoded_bytes())
            .any(|flag| {
                flag.starts_with(b"-fprofile-instrument")
                    || flag.starts_with(b"-fprofile-sample-use")
            })
    }

    /// Whether the flags name one of clang's own.
    pub(crate) fn has_precompiled_header(&self) -> bool {
        self.passes
            .iter()
            .flatten()
            .any(|flag| flag == "-include-pch")
    }

    /// The source as a message, or `None` if a path or a flag is not UTF-8.
    pub fn to_job(&self) -> Option<Frontends> {
        let mut passes = Vec::new();
        for words in &self.passes {
            let flags = words.iter().map(|word| word.to_str().map(str::to_owned));
            passes.push(PassFlags {
                flags: flags.collect::<Option<_>>()?,
            });
        }
        Some(Frontends {
            folder: std::path::absolute(&self.folder)
                .or_log("cannot find the working folder")?
                .to_str()?
                .to_owned(),
            source: self.path.to_str()?.to_owned(),
            language: self.language.to_message().into(),
            passes,
            depfile: self.depfile,
            base: self
                .base
                .as_deref()
                .map_or(Some(""), Path::to_str)?
                .to_owned(),
            aliases: self.aliases,
            ..Frontends::default()
        })
    }
}
