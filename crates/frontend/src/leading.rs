//! Finds the includes with which a source starts, also through the project's headers that start with includes themselves.
//!
//! Clang's own search for a header may end elsewhere than this one. Each pass is checked for that.

use crate::opening::{Include, Opening};

use kfarm_compiler::clang::flags::project_folders;
use kfarm_compiler::mentions;
use kfarm_inputs::{path_of, text_of};
use kfarm_proto::Digest;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 16;

/// All that a source includes up to some point, before which it has nothing else but guards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prefix {
    /// What `-include` must name for each of those.
    pub names: Vec<String>,
    /// It changes when one of the project's files that they may reach does. It only guides what is precompiled.
    pub contents: Digest,
    /// The source, and the headers that have begun at that point and not ended.
    pub(crate) open: Vec<PathBuf>,
    /// The macros that guard those.
    pub(crate) guards: Vec<String>,
}

struct Walk {
    /// Those for names in quotes, and those for names in brackets.
    folders: [Vec<PathBuf>; 2],
    /// The project's files that the includes so far may have reached.
    reached: HashSet<PathBuf>,
    prefixes: Vec<Prefix>,
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

impl Walk {
    /// Returns `None` for a header that is not the project's.
    fn find(&self, name: &Path, is_quoted: bool, includer: &Path) -> Option<PathBuf> {
        let [for_quotes, for_all] = &self.folders;
        let first = [folder_of(includer)]
            .into_iter()
            .chain(for_quotes.iter().map(AsRef::as_ref));
        let folders = first
            .filter(|_| is_quoted)
            .chain(for_all.iter().map(AsRef::as_ref));
        folders
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
    }

    /// Adds a header, and all of the project's that it names, to `contents`.
    fn reach(&mut self, header: PathBuf, contents: &mut Digest) {
        let mut unread = vec![header];
        while let Some(path) = unread.pop() {
            if let Ok(real) = path.canonicalize()
                && self.reached.insert(real)
                && let Some(text) = text_of(&path)
            {
                *contents = Digest::of_all([&*contents, &Digest::of(&text)]);
                let names = mentions::of_c(&text);
                unread.extend(
                    names
                        .iter()
                        .filter_map(|name| self.find(path_of(name), true, &path)),
                );
            }
        }
    }

    fn is_new(&self, header: &Path, open: &[PathBuf]) -> bool {
        let is_reached = header
            .canonicalize()
            .map_or(true, |real| self.reached.contains(&real));
        !is_reached && open.len() < MAX_DEPTH && !open.iter().any(|file| file == header)
    }

    /// Notes each prefix that ends in the file. Returns `None` where no later one can be precompiled.
    fn enter(&mut self, file: &Path, mut prefix: Prefix) -> Option<()> {
        let Opening { guard, includes } = Opening::of(&text_of(file)?);
        if guard
            .as_ref()
            .is_some_and(|guard| prefix.guards.contains(guard))
        {
            return Some(());
        }
        prefix.open.push(file.to_owned());
        prefix.guards.extend(guard);
        for Include { name, is_quoted } in includes {
            let found = self.find(name.as_ref(), is_quoted, file);
            // `-include` looks in more folders than brackets do.
            if !is_quoted
                && self.folders[0]
                    .iter()
                    .any(|folder| folder.join(&name).exists())
            {
                return None;
            }
            let mut spelled = name;
            if let Some(header) = found {
                if self.is_new(&header, &prefix.open) {
                    // The walk through a header has no effect on the prefixes that hold all of it.
                    let reached = self.reached.clone();
                    self.enter(&header, prefix.clone());
                    self.reached = reached;
                }
                // A precompiled header would give the file another name, in messages and in `__FILE__`.
                let path = header
                    .to_str()
                    .filter(|path| header.is_absolute() && !path.contains(['"', '\n']))?;
                if is_quoted && header == folder_of(file).join(&spelled) {
                    spelled = path.to_owned();
                }
                self.reach(header, &mut prefix.contents);
            }
            prefix.names.push(spelled);
            self.prefixes.push(prefix.clone());
        }
        Some(())
    }
}

/// Each holds all that those before it do. The first is empty, and stands for what the flags include.
pub fn prefixes(source: &Path, flags: &[OsString]) -> Vec<Prefix> {
    let mut walk = Walk {
        folders: project_folders(flags),
        reached: HashSet::new(),
        prefixes: vec![Prefix::default()],
    };
    walk.enter(source, Prefix::default());
    walk.prefixes
}
