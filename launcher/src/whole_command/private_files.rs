//! The files in a run's temporary folder that stand for its source or its object.

use super::command::Whole;
use super::key::Use;
use crate::error::WorkError;
use crate::outputs;
use kfarm_compiler::{WholeCommand, starts_with_any};
use kfarm_inputs::{Cause, Uncached};
use kfarm_process::{Invocation, Spool, joined};
use std::path::{Path, PathBuf};

pub(super) const OBJECT_FILE: &str = "object.o";

pub(super) struct PrivateFiles {
    /// The command that uses them.
    pub run: Invocation,
    /// The name and the text of the source's copy.
    pub source: Option<(String, Spool)>,
    has_object: bool,
    folder: PathBuf,
}

fn unusable() -> WorkError<Uncached> {
    WorkError::Own(Uncached::new("environment", "TMPDIR cannot be written"))
}

impl PrivateFiles {
    pub fn new(whole: &Whole<'_>, folder: Option<&Path>) -> Result<Self, WorkError<Uncached>> {
        let name = whole
            .key
            .source
            .as_deref()
            .and_then(Path::file_name)
            .unwrap_or_default()
            .display();
        let mut files = Self {
            run: whole.run.clone(),
            source: whole
                .relocated_text
                .clone()
                .map(|text| (name.to_string(), Spool::of(text))),
            has_object: matches!(whole.usage, Use::BeforeLink(_)),
            folder: folder.unwrap_or("".as_ref()).to_owned(),
        };
        if let Some((name, _)) = &files.source {
            WholeCommand::read_copy(&mut files.run, &folder.ok_or_else(unusable)?.join(name));
        }
        if files.has_object {
            files
                .run
                .args
                .push(joined("-o", folder.ok_or_else(unusable)?.join(OBJECT_FILE)));
        }
        Ok(files)
    }

    pub fn write(&self) -> Result<(), WorkError<Uncached>> {
        let mut copies = self.source.iter();
        copies
            .try_for_each(|(name, text)| outputs::write(&self.folder.join(name), text))
            .map_err(|_| unusable())
    }

    /// Removes the files, and returns the object if the compiler has made it.
    pub fn finish(self) -> Result<Option<Spool>, WorkError<Uncached>> {
        self.source
            .iter()
            .for_each(|(name, _)| outputs::remove(&self.folder.join(name)));
        if !self.has_object {
            return Ok(None);
        }
        let object = Spool::of_file(&self.folder.join(OBJECT_FILE)).ok();
        outputs::remove(&self.folder.join(OBJECT_FILE));
        let mut beside = self.folder.read_dir().into_iter().flatten().flatten();
        if beside.any(|other| starts_with_any(other.file_name(), "object.")) {
            return Err(WorkError::Own(
                Cause::SideEffect.because("the compiler writes a file beside its object"),
            ));
        }
        Ok(object)
    }
}
