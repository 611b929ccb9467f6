//! What a whole command's outputs are, and where they are right.

use super::key::Cached;
use crate::error::CompileError;
use crate::outputs;
use kfarm_compiler::{Base, CLANG_AST_MAGIC, TERMINAL_VARIABLES};
use kfarm_inputs::{Cause, Effects, InputSnapshot, Uncached, Written, machine};
use kfarm_process::Finished;
use kfarm_proto::Digest;
use std::io::{self, IsTerminal};
use std::path::Path;

pub(super) const STAGE: &str = "the compiler";

/// What decides the colours and the width of a compiler's messages.
pub(super) fn terminal() -> Digest {
    let mut variables = machine::variables(TERMINAL_VARIABLES);
    if io::stderr().is_terminal() {
        let width = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
        variables.push(("width".into(), width.to_string().into()));
    } else {
        variables.retain(|(name, _)| name == "COLUMNS");
    }
    machine::digest_of_variables(&variables)
}

pub(super) fn failed(finished: &Finished) -> Uncached {
    Uncached::new(
        "compile-failed",
        format!("the compiler failed ({})", finished.status),
    )
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own == *known))
}

impl Cached<'_> {
    /// Whether a build tool takes the file for the command's result.
    pub(super) fn is_object(&self, path: &Path) -> bool {
        has_extension(path, &["o", "obj"])
            || self.whole.run.value_of("-o") == Some(path.as_os_str())
    }

    /// Whether the command has `-MF PATH`, `-MFPATH` or `-Wp,-MD,PATH`.
    fn is_named_as_depfile(&self, path: &Path) -> bool {
        let run = &self.whole.run;
        run.value_of("-MF") == Some(path.as_os_str())
            || ["-MF", "-Wp,-MD,", "-Wp,-MMD,"]
                .iter()
                .any(|flag| run.joined_value(flag) == Some(path.as_os_str()))
    }

    /// The file with the command's own spellings of paths, if it is a depfile that lacks them.
    pub(super) fn respelled(&self, file: &Written) -> Option<Vec<u8>> {
        let spellings = self.spellings.as_ref()?;
        if self.is_named_as_depfile(&file.path) || has_extension(&file.path, &["d"]) {
            Some(spellings.restore(&file.contents))
        } else {
            None
        }
    }

    /// Gives the depfiles that the compiler has just written the command's own spellings.
    pub(super) fn respell_depfiles(&self, effects: &Effects) -> Result<(), CompileError> {
        for file in &effects.written {
            if let Some(respelled) = self.respelled(file) {
                outputs::write_through_link(&file.path, &respelled)
                    .map_err(CompileError::environment("write the depfile"))?;
            }
        }
        Ok(())
    }

    /// Narrows the snapshot where the outputs show that they are right only here, or only now.
    pub(super) fn restrict(
        &self,
        snapshot: &mut InputSnapshot,
        effects: &Effects,
        printed: [&[u8]; 2],
        base: Option<&Base>,
    ) {
        if !self.contents.iter().all(|source| snapshot.has_read(source)) {
            snapshot.spoil(
                Cause::Changed
                    .because("the compiler did not read the source as kfarm had found it"),
            );
        }
        if effects.written.is_empty() {
            snapshot.spoil(Cause::SideEffect.because("the compiler wrote no file"));
        }
        for file in &effects.written {
            if file.contents.starts_with(CLANG_AST_MAGIC)
                && !self.command.stock.has("-fno-pch-timestamp")
            {
                snapshot.spoil(Cause::FileTimes.because(format!(
                    "{} holds the times of its headers",
                    file.path.display()
                )));
            }
        }

        let mut paths = effects
            .written
            .iter()
            .map(|file| &file.path)
            .chain(&effects.removed);
        let mut texts = effects
            .written
            .iter()
            .map(|file| &file.contents[..])
            .chain(printed);
        if let Some(base) = base.filter(|_| self.whole.is_relocated)
            && (paths.any(|path| path.is_absolute()) || texts.any(|text| base.is_named_in(text)))
        {
            tracing::debug!("other folders cannot share the result, since it names this one");
            snapshot.pin_folder(&self.working_folder);
        }
    }
}
