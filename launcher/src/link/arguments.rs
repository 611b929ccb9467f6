//! Reads a link's arguments as clang-linker-wrapper does: which files go in, and which comes out.

use kfarm_compiler::response_files;
use kfarm_inputs::FileStamp;
use kfarm_process::joined;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The value of each of these options follows in the next word, and is no input.
const WITH_VALUE: [&str; 6] = [
    "-rpath",
    "--rpath",
    "-mllvm",
    "-dynamic-linker",
    "-soname",
    "-plugin",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Argument {
    /// An object, an archive or a script, or else the value of an option that only the host linker
    /// knows.
    File(PathBuf),
    /// What follows `-l`.
    Library(OsString),
    /// What follows `-L`.
    Folder(OsString),
    Sysroot(PathBuf),
    Output(PathBuf),
    Other(OsString),
}

pub(super) struct Arguments(pub Vec<Argument>);

/// The value in `-Lx`, `-L x`, `--library-path=x` or `--library-path x`.
fn value<'a>(
    word: &OsStr,
    short: &str,
    long: &str,
    rest: &mut impl Iterator<Item = &'a OsString>,
) -> Option<OsString> {
    let word = word.as_bytes();
    let attached = match word.strip_prefix(long.as_bytes()) {
        Some([]) => &[],
        Some(after) => after.strip_prefix(b"=")?,
        None => word.strip_prefix(short.as_bytes())?,
    };
    if attached.is_empty() {
        rest.next().cloned()
    } else {
        Some(OsStr::from_bytes(attached).to_owned())
    }
}

impl Arguments {
    /// Reads the linker's own words, which must have no response files left.
    pub fn of_linker(words: &[OsString]) -> Self {
        let mut arguments = Vec::new();
        let mut rest = words.iter();
        while let Some(word) = rest.next() {
            if WITH_VALUE.iter().any(|flag| word == flag) {
                arguments.extend(
                    [word]
                        .into_iter()
                        .chain(rest.next())
                        .cloned()
                        .map(Argument::Other),
                );
            } else if word.as_bytes().starts_with(b"-offload-opt") {
                arguments.push(Argument::Other(word.clone()));
            } else if let Some(path) = value(word, "-o", "--output", &mut rest) {
                arguments.push(Argument::Output(path.into()));
            } else if let Some(folder) = value(word, "-L", "--library-path", &mut rest) {
                arguments.push(Argument::Folder(folder));
            } else if let Some(name) = value(word, "-l", "--library", &mut rest) {
                arguments.push(Argument::Library(name));
            } else if let Some(root) = word.as_bytes().strip_prefix(b"--sysroot=") {
                arguments.push(Argument::Sysroot(OsStr::from_bytes(root).into()));
            } else if word.as_bytes().starts_with(b"-") {
                arguments.push(Argument::Other(word.clone()));
            } else {
                arguments.push(Argument::File(word.into()));
            }
        }
        Self(arguments)
    }

    /// Guesses the arguments from the words of a compiler driver, without running it. The system's
    /// own folders are not searched.
    pub fn of_driver(words: &[OsString]) -> Self {
        let mut for_linker = Vec::new();
        for word in response_files::expand(words) {
            match word.as_bytes().strip_prefix(b"-Wl,") {
                Some(list) => for_linker.extend(
                    list.split(|&byte| byte == b',')
                        .map(|at| OsStr::from_bytes(at).into()),
                ),
                None if word == "-Xlinker" => {}
                None => for_linker.push(word),
            }
        }
        let folders = std::env::var_os("LIBRARY_PATH").unwrap_or_default();
        for_linker.extend(
            std::env::split_paths(&folders).map(|folder| joined("-L", Path::new(".").join(folder))),
        );
        Self::of_linker(&response_files::expand(&for_linker))
    }

    pub fn output(&self) -> &Path {
        let named = self.0.iter().rev().find_map(|argument| match argument {
            Argument::Output(path) => Some(path.as_path()),
            _ => None,
        });
        named.unwrap_or(Path::new("a.out"))
    }

    /// Whether the output is also one of the inputs, as a partial link allows.
    pub fn reads_its_output(&self) -> bool {
        let output = FileStamp::at(self.output());
        output.is_some()
            && self
                .files()
                .iter()
                .any(|file| FileStamp::at(file) == output)
    }

    /// Where `-l` looks. A folder that starts with `=` lies in the sysroot.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut root = OsStr::new("");
        for argument in &self.0 {
            if let Argument::Sysroot(path) = argument {
                root = path.as_os_str();
            }
        }
        let mut folders = Vec::new();
        for argument in &self.0 {
            let Argument::Folder(folder) = argument else {
                continue;
            };
            folders.push(match folder.as_bytes().strip_prefix(b"=") {
                Some(inside) if root.is_empty() => OsStr::from_bytes(inside).into(),
                Some(inside) => OsStr::from_bytes(&[root.as_bytes(), b"/", inside].concat()).into(),
                None => folder.into(),
            });
        }
        folders
    }

    /// The files that the link names or searches for, each once.
    pub fn files(&self) -> Vec<PathBuf> {
        let folders = self.folders();
        let mut files = Vec::new();
        for argument in &self.0 {
            match argument {
                Argument::File(path) => files.push(path.clone()),
                Argument::Library(name) => files.extend(find_library(name.as_bytes(), &folders)),
                _ => {}
            }
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.clone()));
        files
    }
}

pub(super) fn find_library(name: &[u8], folders: &[PathBuf]) -> Option<PathBuf> {
    let names = match name.strip_prefix(b":") {
        Some(exact) => vec![exact.to_vec()],
        None => vec![
            [b"lib", name, b".so"].concat(),
            [b"lib", name, b".a"].concat(),
        ],
    };
    let mut candidates = folders.iter().flat_map(|folder| {
        names
            .iter()
            .map(|name| folder.join(OsStr::from_bytes(name)))
    });
    candidates.find(|path| path.exists())
}
