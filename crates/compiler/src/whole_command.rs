//! A compile that runs as the user typed it, by any compiler, and is cached whole.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::flags::{Meaning, Reader, starts_with_any};
use crate::program;
use crate::relocation::Relocation;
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
        };
        if let Some(relocation) = base.and_then(|base| Relocation::of(base, &command.arguments)) {
            whole.relocate(relocation, command, working_folders);
        }
        whole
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
        if !command.has(Meaning::DebugInfo) && !command.words().any(asks_for_debug_info) {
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
