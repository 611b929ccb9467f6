//! What a whole command's outputs are, and where they are right.

use super::key::Cached;
use crate::error::CompileError;
use crate::outputs;
use bstr::ByteSlice;
use kfarm_compiler::{Base, CLANG_AST_MAGIC, TERMINAL_VARIABLES, depfile};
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

    /// The file with the command's own spellings of paths, if it is a depfile that lacks them.
    pub(super) fn respelled(&self, file: &Written) -> Option<Vec<u8>> {
        let spellings = self.spellings.as_ref()?;
        if depfile::is_depfile(&file.contents) {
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

        if self.may_hold_inodes(effects) {
            snapshot.pin_inodes(Path::new("."));
        }
        if let Some(base) = base.filter(|_| self.whole.is_relocated)
            && may_name(base, effects, printed)
        {
            tracing::debug!("other folders cannot share the result, since it may name this one");
            snapshot.pin_folder(&self.working_folder);
        }
    }

    /// LLVM names a kernel by the inode of its file, and so too a static variable of CUDA's if the unit
    /// has no id.
    fn may_hold_inodes(&self, effects: &Effects) -> bool {
        self.command.has_offload_flag() && self.command.values("-fopenmp").next().is_some()
            || self
                .command
                .values("-fuse-cuid=")
                .any(|kind| kind == "none")
            || effects
                .written
                .iter()
                .any(|file| file.contents.contains_str("__omp_offloading_"))
    }
}

/// gfortran compresses a module, and puts no folder into it.
fn may_name(base: &Base, effects: &Effects, printed: [&[u8]; 2]) -> bool {
    let is_opaque =
        |file: &Written| !file.is_fortran_module() && !kfarm_image::shows_its_text(&file.contents);
    effects.removed.iter().any(|path| path.is_absolute())
        || printed.iter().any(|text| base.is_named_in(text))
        || effects.written.iter().any(|file| {
            file.path.is_absolute() || is_opaque(file) || base.is_named_in(&file.contents)
        })
}
