//! What can be told from the user's words without starting the driver.
//!
//! The driver alone parses the command line. A wrong guess here costs a `-###` or a missed
//! speed-up, never an object.

use crate::path_words::{PathKind, path_words};
use crate::program;
use crate::recipe::UnknownFlag;
use bstr::ByteSlice;
use kfarm_process::Invocation;
use kfarm_target::Target;
use kfarm_telemetry::OrLog;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// With one of these flags the user wants the driver's own output, or the command reads or writes a
/// stream.
const LEAVE_ALONE: &[&str] = &[
    "-",
    "-###",
    "-v",
    "--verbose",
    "--version",
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
];

/// With one of these flags a compiler writes code, and does not link it.
const COMPILES: &[&str] = &[
    "-c",
    "-S",
    "--compile",
    "-dc",
    "--device-c",
    "-ptx",
    "-cubin",
    "-fatbin",
];

/// With one of these it stops before it writes any code.
const WRITES_NO_CODE: &[&str] = &[
    "-###",
    "--version",
    "--help",
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
    "--dryrun",
    "-dryrun",
];

/// The names of open descriptors. Only one process gets to read what is in a pipe.
const STREAMS: [&str; 3] = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"];

const NO_LINK: &[&str] = &[
    "-c",
    "-S",
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
    "-###",
    "--version",
];

/// The starts of the flags that turn offloading on.
const OFFLOAD_FLAGS: &[&str] = &[
    "--offload-arch",
    "--offload-targets",
    "--offload-link",
    "-fopenmp-targets",
];

/// The driver acts on these flags itself, so its jobs do not show them.
const FOR_THE_DRIVER: &[&str] = &[
    "-MJ",
    "-gen-cdb-fragment-path",
    "-fproc-stat-report",
    "-gen-reproducer",
    "-time",
];

/// The word after one of these flags is not the driver's.
const FORWARDERS: &[&str] = &[
    "-Xcuda-ptxas",
    "-Xlinker",
    "-Xoffload-linker",
    "-Xassembler",
    "-MF",
    "-MT",
    "-MQ",
];

const SOURCE_EXTENSIONS: &[&str] = &["c", "C", "cc", "cp", "cpp", "cxx", "c++"];
const OTHER_INPUT_EXTENSIONS: &[&str] = &["CC", "CPP", "CXX", "C++", "o", "obj", "a", "so"];

/// Enough to reach the flags in any real response file, and a bound on one that includes itself.
const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

pub struct CommandLine {
    /// The command as it would run without kfarm.
    pub stock: Invocation,
    /// The arguments with those of response files in place, cut roughly.
    words: Vec<String>,
    /// Some response file could not be read whole.
    has_unread_words: bool,
    response_files: Vec<Vec<u8>>,
}

impl CommandLine {
    pub fn new(stock: Invocation) -> Self {
        let mut pending: Vec<String> = stock
            .args
            .iter()
            .rev()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect();
        let mut command = Self {
            stock,
            words: Vec::new(),
            has_unread_words: false,
            response_files: Vec::new(),
        };
        let mut opened = 0;
        while let Some(word) = pending.pop() {
            if opened < MAX_RESPONSE_FILES
                && let Some(path) = word.strip_prefix('@')
            {
                opened += 1;
                pending.extend(
                    command
                        .read_response_file(Path::new(path))
                        .into_iter()
                        .rev(),
                );
            } else if FORWARDERS.contains(&word.as_str()) {
                // The driver expands a response file even after such a flag.
                pending.pop_if(|next| !next.starts_with('@'));
            } else {
                command.words.push(word);
            }
        }
        command.has_unread_words |= opened == MAX_RESPONSE_FILES;
        command
    }

    /// Returns the file's words.
    fn read_response_file(&mut self, path: &Path) -> Vec<String> {
        // Reading a pipe here, or with `-###`, would leave nothing in it for the compiler.
        let contents = if path.is_file() {
            read_start(path).or_log("cannot read a response file")
        } else {
            None
        };
        let Some(contents) = contents else {
            if path.exists() {
                self.words.push("-".to_owned());
            } else {
                self.has_unread_words = true;
            }
            return Vec::new();
        };

        // Dropping NULs reads the ASCII in a UTF-16 file too, which is all that a guess needs.
        let text = String::from_utf8_lossy(&contents)
            .replace(['"', '\'', '\u{feff}', '\u{fffd}', '\0'], "");
        self.has_unread_words |= contents.len() as u64 == MAX_RESPONSE_BYTES;
        self.response_files.push(contents);
        text.split_whitespace().map(str::to_owned).collect()
    }

    fn has_any(&self, flags: &[&str]) -> bool {
        self.words.iter().any(|word| flags.contains(&word.as_str()))
    }

    /// The first word that begins with one of `starts`.
    fn starting_with(&self, starts: &[&str]) -> Option<&String> {
        self.words
            .iter()
            .find(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    /// Whether the command may compile or link offload code, and so is worth a `-###`.
    pub fn may_offload(&self) -> bool {
        self.has_offload_flag() && !self.has_any(LEAVE_ALONE) && self.stream().is_none()
    }

    /// Whether the command is a compiler's, and may turn offloading on.
    pub fn has_offload_flag(&self) -> bool {
        let is_named = self.starting_with(OFFLOAD_FLAGS).is_some();
        let may_be_hidden = self.has_unread_words || self.starting_with(&["--config"]).is_some();
        if !is_named && !may_be_hidden {
            return false;
        }
        let program = &self.stock.program;
        if program::is_a_compilers_name(program.as_os_str()) || program::may_be_clang(program) {
            return true;
        }
        // Other programs take `--config` or `@file` too, and would do their whole work for `-###`.
        // A compiler's wrapper can have any name, so it must show both an offload flag and an
        // input.
        (is_named || self.configuration_offloads()) && self.names_an_input()
    }

    /// Whether a file that `--config` names has an offload flag.
    fn configuration_offloads(&self) -> bool {
        let separate = self
            .words
            .windows(2)
            .filter(|pair| pair[0] == "--config")
            .map(|pair| pair[1].as_str());
        self.values("--config=")
            .chain(separate)
            .map(Path::new)
            .filter(|path| path.is_file())
            .filter_map(|path| read_start(path).or_log("cannot read a configuration file"))
            .any(|text| OFFLOAD_FLAGS.iter().any(|flag| text.contains_str(flag)))
    }

    fn names_an_input(&self) -> bool {
        let names_a_file = self.words.iter().map(Path::new).any(|path| {
            has_extension(path, SOURCE_EXTENSIONS) || has_extension(path, OTHER_INPUT_EXTENSIONS)
        });
        let names_a_language = self.has_any(&["-xc", "-xc++"])
            || self
                .words
                .windows(2)
                .any(|pair| pair[0] == "-x" && matches!(pair[1].as_str(), "c" | "c++"));
        names_a_file || names_a_language
    }

    /// Whether the command may be clang compiling a plain file.
    pub fn may_compile(&self) -> bool {
        self.has_any(&["-c"])
            && !self.has_any(LEAVE_ALONE)
            && self.stream().is_none()
            && program::may_be_clang(&self.stock.program)
    }

    /// Whether the command compiles sources without linking them, by any compiler.
    pub fn is_compile(&self) -> bool {
        self.has_any(COMPILES)
            && !self.has_any(WRITES_NO_CODE)
            && (!self.sources().is_empty()
                || self.stream().is_some() && self.starting_with(&["-x"]).is_some())
    }

    /// Whether a compiler of a known name compiles a source and links it.
    pub fn compiles_and_links(&self) -> bool {
        !self.has_any(COMPILES)
            && !self.has_any(WRITES_NO_CODE)
            && program::is_a_compilers_name(self.stock.program.as_os_str())
            && !self.sources().is_empty()
    }

    pub fn is_verbose(&self) -> bool {
        self.has_any(&["-v", "--verbose"])
    }

    /// A word that names an input which can be read only once, or standard output.
    pub fn stream(&self) -> Option<&str> {
        let mut words = self.words.iter().zip(
            [""].into_iter()
                .chain(self.words.iter().map(String::as_str)),
        );
        let (word, _) = words.find(|(word, before)| {
            *word == "-"
                || *before != "-o" && is_pipe(word)
                || *before != "-o"
                    && STREAMS
                        .iter()
                        .any(|name| word.ends_with(name) || word.starts_with(name))
        })?;
        Some(word)
    }

    /// The arguments with those of response files in place, cut roughly.
    pub(crate) fn words(&self) -> &[String] {
        &self.words
    }

    /// The sources, in any language.
    pub fn sources(&self) -> Vec<PathBuf> {
        // The arguments have a name's exact bytes, but only the words have what is in response
        // files.
        let mut found = path_words(&self.stock.args);
        if !found.iter().any(|word| word.kind == PathKind::Source) {
            found = path_words(&self.words);
        }
        found.retain(|word| word.kind == PathKind::Source);
        found.into_iter().map(|word| word.path.to_owned()).collect()
    }

    /// Whether the command may link, and can run as kfarm's child. A child cannot read the
    /// terminal.
    pub fn may_link(&self) -> bool {
        let reads_terminal = self.has_any(&["-"]) && io::stdin().is_terminal();
        !reads_terminal && !self.has_any(NO_LINK)
    }

    pub fn source(&self) -> Option<PathBuf> {
        self.sources().into_iter().next()
    }

    /// The GPUs that the command names, as in `sm_80`.
    pub fn architectures(&self) -> impl Iterator<Item = &str> {
        let of_march = self
            .values("-march=")
            .filter(|name| Target::of_architecture(name).is_some());
        self.values("--offload-arch=")
            .chain(of_march)
            .flat_map(|list| list.split(','))
    }

    /// What follows `start` in each word that begins with it.
    pub fn values(&self, start: &'static str) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .filter_map(move |word| word.strip_prefix(start))
    }

    /// The contents of the response files, or `None` if one could not be read whole.
    pub fn response_files(&self) -> Option<&[Vec<u8>]> {
        if self.has_unread_words {
            None
        } else {
            Some(&self.response_files)
        }
    }

    /// The command without `-save-temps`, or `None` if its own arguments have no such flag.
    pub(crate) fn without_save_temps(&self) -> Option<Self> {
        let mut stock = self.stock.clone();
        stock.args.retain(|arg| {
            !["-save-temps", "--save-temps"]
                .iter()
                .any(|flag| arg.to_string_lossy().starts_with(flag))
        });
        if stock == self.stock {
            None
        } else {
            Some(Self::new(stock))
        }
    }

    /// A flag whose effect would be lost if kfarm ran the driver's jobs in its place.
    pub fn flag_for_the_driver(&self) -> Option<UnknownFlag> {
        self.starting_with(FOR_THE_DRIVER).cloned().map(UnknownFlag)
    }

    /// The command with more flags, for a run whose output is piped. Such a run must be told when
    /// to use colour.
    pub fn piped_with(&self, flags: &[&str]) -> Invocation {
        let added = self.flags_for_a_pipe(flags).into_iter().map(OsString::from);

        let mut piped = self.stock.clone();
        let end = piped
            .args
            .iter()
            .position(|arg| arg == "--")
            .unwrap_or(piped.args.len());
        piped.args.splice(end..end, added);
        piped
    }

    pub(crate) fn flags_for_a_pipe<'a>(&self, flags: &[&'a str]) -> Vec<&'a str> {
        let mut added = Vec::new();
        if self.leaves_colour_to_the_terminal() && terminal_has_colour() {
            added.push("-fcolor-diagnostics");
        }
        added.extend(flags);
        added
    }

    fn leaves_colour_to_the_terminal(&self) -> bool {
        let last_choice = self.words.iter().rfind(|word| {
            word.starts_with("-f")
                && (word.contains("color-diagnostics") || word.contains("diagnostics-color"))
        });
        last_choice.is_none_or(|word| word.ends_with("=auto"))
    }
}

fn is_pipe(word: &str) -> bool {
    !word.starts_with('-')
        && Path::new(word)
            .metadata()
            .is_ok_and(|found| found.file_type().is_fifo())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own == *known))
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    fs_err::File::open(path)?
        .take(MAX_RESPONSE_BYTES)
        .read_to_end(&mut contents)?;
    Ok(contents)
}

/// Decides by the same rules as LLVM.
fn terminal_has_colour() -> bool {
    let term = std::env::var("TERM").unwrap_or_default();
    let is_known = ["ansi", "cygwin", "linux"].contains(&term.as_str())
        || ["screen", "xterm", "vt100", "rxvt"]
            .iter()
            .any(|family| term.starts_with(family))
        || term.ends_with("color");
    is_known
        && io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_offload(args: &str) -> bool {
        let args = args.split(' ').map(OsString::from).collect();
        CommandLine::new(Invocation {
            program: "cc".into(),
            args,
        })
        .may_offload()
    }

    #[test]
    fn only_offload_compiles_start_the_driver() {
        assert!(may_offload(
            "-fopenmp --offload-arch=sm_80 -Xcuda-ptxas -v -c a.c"
        ));
        assert!(!may_offload("-fopenmp -c a.c"));
        assert!(!may_offload("-fopenmp --offload-arch=sm_80 -E a.c"));
        assert!(!may_offload("-fopenmp --offload-arch=sm_80 @/dev/null"));
    }

    #[test]
    fn a_response_file_that_includes_itself_is_read_to_an_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let word = format!("@{}", file.path().display());
        std::fs::write(&file, format!("{word} {word} \"--offload-arch=sm_80\"")).unwrap();
        assert!(may_offload(&word));
    }
}
