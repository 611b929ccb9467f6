//! The files in a run's temporary folder that stand for its source or its object.

use super::command::Whole;
use super::key::Use;
use crate::error::WorkError;
use crate::outputs;
use kfarm_compiler::{WholeCommand, starts_with_any};
use kfarm_inputs::{Cause, Uncached};
use kfarm_process::{Invocation, Spool, joined};
use std::path::{Path, PathBuf};

pub(super) struct PrivateFiles {
    /// The command that uses them.
    pub run: Invocation,
    source: Option<PathBuf>,
    object: Option<PathBuf>,
}

impl PrivateFiles {
    pub fn new(whole: &Whole<'_>, folder: Option<&Path>) -> Result<Self, WorkError<Uncached>> {
        let unusable = || WorkError::Own(Uncached::new("environment", "TMPDIR cannot be written"));
        let mut files = Self {
            run: whole.run.clone(),
            source: None,
            object: None,
        };
        if let Some((text, source)) = whole.relocated_text.as_ref().zip(whole.key.source.as_ref()) {
            let copy = folder
                .ok_or_else(unusable)?
                .join(source.file_name().unwrap_or_default());
            fs_err::write(&copy, text).map_err(|_| unusable())?;
            WholeCommand::read_copy(&mut files.run, files.source.insert(copy));
        }
        if let Use::BeforeLink(_) = whole.usage {
            let object = files
                .object
                .insert(folder.ok_or_else(unusable)?.join("object.o"));
            files.run.args.push(joined("-o", object));
        }
        Ok(files)
    }

    /// Removes the files, and returns the object if the compiler has made it.
    pub fn finish(self) -> Result<Option<Spool>, WorkError<Uncached>> {
        let object = self
            .object
            .as_deref()
            .and_then(|path| Spool::of_file(path).ok());
        self.source
            .iter()
            .chain(&self.object)
            .for_each(|path| outputs::remove(path));
        let beside = self
            .object
            .and_then(|path| path.with_file_name("").read_dir().ok());
        if beside
            .into_iter()
            .flatten()
            .flatten()
            .any(|other| starts_with_any(other.file_name(), "object."))
        {
            return Err(WorkError::Own(
                Cause::SideEffect.because("the compiler writes a file beside its object"),
            ));
        }
        Ok(object)
    }
}
