//! The paths that a compile may write, as far as its words tell. A result from a shared store may write no other.

use super::words::CommandLine;
use crate::flags::{Meaning, starts_with_any};
use crate::fortran;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The extensions of the files that are named after the object or the source, and the flags that ask for them.
const NAMED_ALIKE: [(&str, &str); 11] = [
    ("d", "-MD -MMD"),
    ("s", "-S"),
    ("ptx", "-ptx"),
    ("cubin", "-cubin"),
    ("fatbin", "-fatbin"),
    ("dwo", "-gsplit-dwarf"),
    (
        "gcno gcda",
        "--coverage -coverage -ftest-coverage -fprofile-arcs -fprofile-generate",
    ),
    ("su", "-fstack-usage"),
    ("json", "-ftime-trace"),
    ("pcm", "-fmodule-output --precompile"),
    ("i ii s bc", "-save-temps --save-temps"),
];

/// The starts of words whose rest is an output's path.
const JOINED: [&str; 3] = ["-Wp,-MD,", "-Wp,-MMD,", "-fmodule-output="];

/// One name for all spellings of a path.
fn one_name(path: &Path) -> Option<PathBuf> {
    let folder = Path::new(".").join(path.parent()?).canonicalize().ok()?;
    Some(folder.join(path.file_name()?))
}

impl CommandLine {
    fn named_outputs(&self) -> Vec<PathBuf> {
        let last = |meaning| self.all(meaning).last().map(|flag| flag.value().to_owned());
        let object = last(Meaning::Object);
        let in_folder = self
            .sources()
            .into_iter()
            .filter_map(|source| Some(Path::new(source.file_name()?).with_extension("o")));
        let objects: Vec<PathBuf> =
            object.map_or_else(|| in_folder.collect(), |object| vec![object]);

        let mut paths = objects.clone();
        paths.extend(
            [Meaning::DepfilePath, Meaning::Database]
                .into_iter()
                .filter_map(last),
        );
        paths.extend(
            JOINED
                .iter()
                .flat_map(|start| self.values(start))
                .map(PathBuf::from),
        );
        for (extensions, flags) in NAMED_ALIKE {
            if self.words().any(|word| starts_with_any(word, flags)) {
                for extension in extensions.split(' ') {
                    paths.extend(
                        objects
                            .iter()
                            .map(|object| object.with_extension(extension)),
                    );
                }
            }
        }
        // Each GPU's precompiled header lies beside the host's.
        if self.precompiled.is_some() {
            let numbers = (1..=self.architectures().count()).map(|number| number.to_string());
            for number in numbers {
                paths.extend(
                    objects
                        .iter()
                        .map(|object| object.with_added_extension(&number)),
                );
            }
        }
        paths
    }

    pub fn may_write(&self, path: &Path) -> bool {
        let mut outputs = self.named_outputs();
        if fortran::is_module(path)
            && self
                .sources()
                .iter()
                .any(|source| fortran::is_source(source))
        {
            let folder = self
                .all(Meaning::Modules)
                .last()
                .map_or(Path::new("."), |flag| flag.value());
            outputs.push(folder.join(path.file_name().unwrap_or(OsStr::new(""))));
        }
        let path = one_name(path);
        path.is_some() && outputs.iter().any(|output| one_name(output) == path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kfarm_process::Invocation;

    #[test]
    fn a_compile_writes_only_what_its_flags_ask_for() {
        let allowed = |args: &str| {
            let command = CommandLine::new(Invocation {
                program: "cc".into(),
                args: args.split(' ').map(Into::into).collect(),
            });
            let paths = [
                "a.o",
                "src/../a.d",
                "a.s",
                "a.c",
                "src/b.o",
                "src/b.d",
                "m.mod",
                "src/m.mod",
                "../a.o",
            ];
            Vec::from_iter(
                paths
                    .into_iter()
                    .filter(|path| command.may_write(path.as_ref())),
            )
            .join(" ")
        };
        assert_eq!(allowed("-c src/a.c -MD"), "a.o src/../a.d");
        assert_eq!(allowed("-c a.c -MMD -o ./src/b.o"), "src/b.o src/b.d");
        assert_eq!(allowed("-c a.f90 -Jsrc"), "a.o src/m.mod");
    }
}
