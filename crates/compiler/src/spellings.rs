//! Gives the paths in a depfile the spellings that the command had.
//!
//! Ninja and make go by spelling. If a header is generated as `/top/v.h` and the depfile says
//! `../v.h`, they do not compile again when it changes.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::depfile::{escaped, words_with_blanks};
use crate::path_words::{PathKind, path_words};
use std::path::Path;

/// For each folder that the command names: how the compiler was given it, and how the user spelled
/// it. Each is escaped, and is empty or ends in a slash.
#[derive(Debug, Default)]
pub struct Spellings(Vec<(Vec<u8>, Vec<u8>)>);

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
        let mut words = path_words(command.words());
        // A header is looked for beside the source first.
        words.sort_by_key(|word| word.kind != PathKind::Source);
        let mut spellings = Vec::new();
        for word in words {
            let folder = match word.kind {
                PathKind::Folder => word.path,
                PathKind::Source | PathKind::Forced => word.path.parent().unwrap_or(word.path),
            };
            let given = [base.relative(folder), base.through_top(folder)]
                .map(|path| path.unwrap_or(folder.to_owned()));
            spellings.extend(given.map(|given| (as_prefix(&given), as_prefix(folder))));
        }
        Self(spellings)
    }

    /// The first rule's targets stay as they are.
    pub fn restore(&self, depfile: &[u8]) -> Vec<u8> {
        let mut restored = Vec::new();
        let mut is_target = true;
        for word in words_with_blanks(depfile) {
            let bare = word.trim_ascii_end();
            if is_target || matches!(bare, [] | [b'\\'] | [b':'] | [b'/', ..]) {
                is_target &= !bare.ends_with(b":");
                restored.extend(word);
                continue;
            }
            let path = word.strip_prefix(b"./").unwrap_or(word);
            let fitting = self.0.iter().filter(|(given, _)| path.starts_with(given));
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
