//! A compile that runs as the user typed it, by any compiler, and is cached whole.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::flags::{Meaning, Reader, starts_with_any};
use crate::relocation::Relocation;
use crate::{fortran, program};
use kfarm_process::{Invocation, joined};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct WholeCommand {
    /// What to run. With a base folder, its paths are relative.
    pub run: Invocation,
    /// The arguments as the key has them, without those that only name this copy of the base
    /// folder.
    pub key_words: Vec<OsString>,
    pub sources: Vec<PathBuf>,
    /// Paths in the base folder were made relative.
    pub is_relocated: bool,
    /// The part of the working folder's path that the outputs may hold.
    pub folder: PathBuf,
    pub has_debug_info: bool,
    /// The compiler is to read this text in place of its one source, which is preprocessed Fortran.
    pub relocated_text: Option<Vec<u8>>,
}

impl WholeCommand {
    /// `working_folders` has the real path of the working folder, and then any other spelling of
    /// it.
    pub fn new(command: &CommandLine, base: Option<&Base>, working_folders: &[PathBuf]) -> Self {
        let mut whole = Self {
            run: command.stock.clone(),
            key_words: command.stock.args.clone(),
            sources: command.sources(),
            is_relocated: false,
            folder: working_folders.last().cloned().unwrap_or_default(),
            has_debug_info: command.has(Meaning::DebugInfo)
                || command.words().any(asks_for_debug_info),
            relocated_text: None,
        };
        if let Some(relocation) = base.and_then(|base| Relocation::of(base, &command.arguments)) {
            whole.relocate(relocation, command, working_folders);
        }
        whole
    }

    /// Whether the flags are known to put the working folder into an output.
    pub fn names_folder(&self, command: &CommandLine) -> bool {
        self.has_debug_info
            || command.has(Meaning::BySpelling)
            || command.values("-flto").next().is_some()
    }

    /// Makes the compiler read a copy of its one source, and still look for files beside the source first.
    pub fn read_copy(run: &mut Invocation, copy: &Path) {
        let mut args = Vec::new();
        for argument in Reader::Driver.read(&run.args) {
            if argument.is(Meaning::Source) {
                args.insert(
                    0,
                    joined(
                        "-I",
                        Path::new(".").join(argument.value()).with_file_name(""),
                    ),
                );
                args.push(copy.into());
            } else {
                args.extend(argument.words);
            }
        }
        run.args = args;
    }

    fn relocate(
        &mut self,
        relocation: Relocation<'_>,
        command: &CommandLine,
        working_folders: &[PathBuf],
    ) {
        self.key_words.clear();
        self.run.args.clear();
        for argument in Reader::Driver.read(&command.stock.args) {
            let words = relocation.words(&argument);
            // The compiler finds the working folder by itself, so the map of absolute paths stays too.
            if argument.is(Meaning::PrefixMap) && words != argument.words {
                self.run.args.extend(argument.words);
            }
            self.run.args.extend(words.clone());
            self.key_words.extend(words);
        }
        self.is_relocated = true;

        let family =
            program::real_path(&self.run.program).and_then(|real| program::family_by_name(&real));
        if let [source] = &self.sources[..]
            && fortran::is_source(source)
            && self.run.has("-fpreprocessed")
            && !relocation.keeps_prefixes
            && !command.has(Meaning::AsksForDepfile)
            && !self.run.args.iter().any(|word| starts_with_any(word, "@"))
            && source.is_file()
            && let Ok(text) = fs_err::read(source)
        {
            self.relocated_text = fortran::with_relative_markers(&text, relocation.base);
        }
        if !self.has_debug_info {
            self.folder = PathBuf::new();
        } else if family.is_some_and(|family| family.maps_debug_folder) {
            // These come first, so that a map of the user's wins.
            let maps = working_folders.iter().map(|folder| map_to_dot(folder));
            self.run.args.splice(..0, maps);
            self.folder = if relocation.keeps_prefixes {
                relocation.base.inside.clone()
            } else {
                PathBuf::new()
            };
        }
    }
}

fn asks_for_debug_info(word: &str) -> bool {
    word.starts_with("-g") && !starts_with_any(word, "-g0 -gencode -gno-")
        || word.contains(",-g")
        || word.contains("=-g")
}

fn map_to_dot(folder: &Path) -> OsString {
    let mut flag = joined("-fdebug-prefix-map=", folder);
    flag.push("=.");
    flag
}
