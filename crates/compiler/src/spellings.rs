//! Gives the paths in a depfile the spellings that the command had.
//!
//! Ninja and make go by spelling. If a header is generated as `/top/v.h` and the depfile says
//! `../v.h`, they do not compile again when it changes.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::depfile::{escaped, words_with_blanks};
use crate::flags::Meaning;
use crate::fortran;
use bstr::ByteSlice;
use std::path::Path;

/// Pairs of how the compiler was given a path and how the user spelled it, escaped as in a depfile.
#[derive(Debug, Default)]
pub struct Spellings {
    /// Each is empty or ends in a slash.
    folders: Vec<(Vec<u8>, Vec<u8>)>,
    targets: Vec<(Vec<u8>, Vec<u8>)>,
    /// As `folders`, for the Fortran modules that are targets.
    modules: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Compilers drop a leading `./` from the paths that they list.
fn as_prefix(folder: &Path) -> Vec<u8> {
    let mut prefix = escaped(folder.strip_prefix(".").unwrap_or(folder));
    if !prefix.is_empty() && !prefix.ends_with(b"/") {
        prefix.push(b'/');
    }
    prefix
}

impl Spellings {
    pub fn of(command: &CommandLine, base: &Base) -> Self {
        let mut words = Vec::from_iter(&command.arguments);
        // A header is looked for beside the source first.
        words.sort_by_key(|word| !word.is(Meaning::Source));
        let target = if command.has(Meaning::Target) {
            Meaning::Target
        } else {
            Meaning::Object
        };
        let mut spellings = Self::default();
        for word in words
            .into_iter()
            .filter(|word| word.is_input() || word.is(target))
        {
            let mut path = word.value();
            if word.is(Meaning::Source) || word.is(Meaning::Forced) {
                path = path.parent().unwrap_or(path);
            }
            for given in [base.relative(path), base.through_top(path)] {
                let given = given.as_deref().unwrap_or(path);
                if word.is(Meaning::Modules) {
                    spellings.modules.push((as_prefix(given), as_prefix(path)));
                }
                if word.is_input() {
                    spellings.folders.push((as_prefix(given), as_prefix(path)));
                } else if path.is_absolute() {
                    spellings.targets.push((
                        escaped(given.strip_prefix(".").unwrap_or(given)),
                        escaped(path),
                    ));
                }
            }
        }
        spellings
    }

    /// `word` has its blank, and perhaps the rule's colon.
    fn restore_target(&self, word: &[u8]) -> Vec<u8> {
        let path = word.strip_prefix(b"./").unwrap_or(word);
        for (given, spelled) in &self.targets {
            if let Some(rest @ [b':' | b' ', ..]) = path.strip_prefix(&given[..]) {
                return [spelled, rest].concat();
            }
        }
        for (given, spelled) in &self.modules {
            if let Some(name) = path.strip_prefix(&given[..])
                && given != spelled
                && !name.contains(&b'/')
                && fortran::is_module(
                    &name
                        .trim_end_with(|sign| " :".contains(sign))
                        .to_path_lossy(),
                )
            {
                return [spelled, name].concat();
            }
        }
        word.to_vec()
    }

    pub fn restore(&self, depfile: &[u8]) -> Vec<u8> {
        let mut restored = Vec::new();
        let mut is_target = true;
        for word in words_with_blanks(depfile) {
            let bare = word.trim_ascii_end();
            if is_target {
                is_target = !bare.ends_with(b":");
                restored.extend(self.restore_target(word));
                continue;
            }
            if matches!(bare, [] | [b'\\'] | [b':'] | [b'/', ..]) {
                restored.extend(word);
                continue;
            }
            let path = word.strip_prefix(b"./").unwrap_or(word);
            let fitting = self
                .folders
                .iter()
                .filter(|(given, _)| path.starts_with(given));
            match fitting.min_by_key(|(given, _)| path.len() - given.len()) {
                Some((given, spelled)) if given != spelled => {
                    restored.extend([spelled, &path[given.len()..]].concat())
                }
                _ => restored.extend(word),
            }
        }
        restored
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kfarm_process::Invocation;

    #[test]
    fn each_path_gets_the_spelling_of_the_folder_that_fits_best() {
        let base = Base {
            spelled: "/my top".into(),
            real: "/my top".into(),
            inside: "build".into(),
        };
        let args = [
            "-I/my top/build",
            "-I../own",
            "-I",
            "/my top",
            "-c",
            "/my top/src/a.c",
        ]
        .map(Into::into)
        .into();
        let command = CommandLine::new(Invocation {
            program: "cc".into(),
            args,
        });
        let depfile = b"x/a.o: ../src/a.c gen.h \\\n ../own/b.h ../c.h /usr/d.h\n\ngen.h:\n";
        assert_eq!(
            String::from_utf8(Spellings::of(&command, &base).restore(depfile)).unwrap(),
            "x/a.o: /my\\ top/src/a.c /my\\ top/build/gen.h \\\n ../own/b.h /my\\ top/c.h /usr/d.h\n\n/my\\ top/build/gen.h:\n"
        );
    }
}
