//! A compile that runs as the user typed it, by any compiler, and is cached whole.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::path_words::path_words;
use crate::program;
use crate::relocation::Relocation;
use kfarm_process::{Invocation, joined};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The variables that decide only how messages look.
pub const TERMINAL_VARIABLES: &str = "TERM COLORTERM COLUMNS NO_COLOR TERM_URLS ";

/// nvcc's flags for debug info, beside `-g`.
const CUDA_DEBUG_FLAGS: [&str; 5] = [
    "-G",
    "-lineinfo",
    "--generate-line-info",
    "--device-debug",
    "--debug",
];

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
        if let Some(relocation) = base.and_then(|base| Relocation::of(base, command.words())) {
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
        let args = &command.stock.args;
        for word in path_words(args) {
            if let Some(path) = relocation.path(word.path) {
                self.key_words[word.position] = joined(word.flag, path);
            }
        }
        self.run.args.clear();
        for word in &mut self.key_words {
            // The compiler finds the working folder by itself, so the map of absolute paths stays
            // too.
            if let Some(map) = relocation.prefix_map(word) {
                self.run.args.push(std::mem::replace(word, map));
            }
            self.run.args.push(word.clone());
        }
        self.is_relocated = true;

        if !command.words().iter().any(|word| asks_for_debug_info(word)) {
            self.folder = PathBuf::new();
        } else if program::is_gcc_or_clang(&self.run.program) {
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
    let is_g = word.starts_with("-g")
        && !["-g0", "-gencode", "-gno-"]
            .iter()
            .any(|other| word.starts_with(other));
    is_g || word.contains(",-g") || word.contains("=-g") || CUDA_DEBUG_FLAGS.contains(&word)
}

fn map_to_dot(folder: &Path) -> OsString {
    let mut flag = joined("-fdebug-prefix-map=", folder);
    flag.push("=.");
    flag
}
