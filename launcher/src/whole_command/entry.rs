//! What a whole command did, as an entry of the source manifest, and how to do it again.

use super::key::Cached;
use crate::outputs;
use bstr::ByteSlice;
use kfarm_compiler::{Base, TERMINAL_VARIABLES};
use kfarm_inputs::{Cause, Effects, InputSnapshot, Written, bytes_of, machine, path_of};
use kfarm_proto::{CommandResult, Digest, WrittenFile};
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// How clang's precompiled headers and modules start.
const CLANG_AST_MAGIC: &[u8] = b"CPCH";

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

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own == *known))
}

impl Cached<'_> {
    /// Whether a build tool takes the file for the command's result.
    pub(super) fn is_object(&self, path: &Path) -> bool {
        has_extension(path, &["o", "obj"])
            || self.command.stock.value_of("-o") == Some(path.as_os_str())
    }

    /// The file with the command's own spellings of paths, if it is a depfile that lacks them.
    pub(super) fn respelled(&self, file: &Written) -> Option<Vec<u8>> {
        let spellings = self.spellings.as_ref()?;
        let name = file.path.as_os_str().as_encoded_bytes();
        let is_named = self.command.stock.args.windows(2).any(|pair| {
            let [flag, next] = [&pair[0], &pair[1]].map(|word| word.as_encoded_bytes());
            flag == b"-MF" && next == name
                || [flag, next].iter().any(|word| {
                    word.starts_with(b"-Wp,-M") && word.ends_with(name)
                        || word.strip_prefix(b"-MF") == Some(name)
                })
        });
        if is_named || has_extension(&file.path, &["d"]) {
            Some(spellings.restore(&file.contents))
        } else {
            None
        }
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
            && (paths.any(|path| path.is_absolute())
                || texts.any(|text| base.is_named_in(text.as_bytes())))
        {
            tracing::debug!("other folders cannot share the result, since it names this one");
            snapshot.pin_folder(&self.working_folder);
        }
    }

    /// Returns `None` if the cache has lost one of the files.
    pub(super) async fn load(&self, result: &CommandResult) -> Option<Effects> {
        let mut effects = Effects::default();
        for file in &result.files {
            effects.written.push(Written {
                path: path_of(&file.path).to_owned(),
                contents: self.cache.blob(file.contents.as_ref()).await?.into(),
                is_executable: file.is_executable,
                follows_link: file.follows_link,
            });
        }
        effects
            .removed
            .extend(result.removed.iter().map(|path| path_of(path).to_owned()));
        Some(effects)
    }

    pub(super) fn apply(&self, effects: &Effects) -> io::Result<()> {
        for path in &effects.removed {
            outputs::remove(path);
        }
        for file in &effects.written {
            let respelled = self.respelled(file);
            let contents = respelled.as_ref().unwrap_or(&file.contents);
            // A Fortran module that keeps its time spares the files that use it a compile.
            if has_extension(&file.path, &["mod", "smod"])
                && kfarm_inputs::text_of(&file.path).as_ref() == Some(contents)
            {
                continue;
            }
            if file.follows_link && !self.is_object(&file.path) {
                outputs::write_through_link(&file.path, contents)?;
            } else {
                outputs::write(&file.path, contents)?;
            }
            if file.is_executable {
                let mode = fs_err::metadata(&file.path)?.permissions().mode();
                fs_err::set_permissions(
                    &file.path,
                    PermissionsExt::from_mode(mode | (mode & 0o444) >> 2),
                )?;
            }
        }
        Ok(())
    }
}

pub(super) fn to_record(effects: &Effects) -> CommandResult {
    let files = effects.written.iter().map(|file| WrittenFile {
        path: bytes_of(&file.path),
        contents: Some(Digest::of(&file.contents)),
        is_executable: file.is_executable,
        follows_link: file.follows_link,
    });
    CommandResult {
        files: files.collect(),
        removed: effects.removed.iter().map(bytes_of).collect(),
        terminal: Some(terminal()),
        ..CommandResult::default()
    }
}
