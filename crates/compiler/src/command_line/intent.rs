//! Guesses from the words alone whether a command compiles, offloads or links.

use super::words::{CommandLine, OFFLOAD_FLAGS, read_start};
use crate::program;
use bstr::ByteSlice;
use kfarm_telemetry::OrLog;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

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

const SOURCE_EXTENSIONS: &[&str] = &["c", "C", "cc", "cp", "cpp", "cxx", "c++"];

const OTHER_INPUT_EXTENSIONS: &[&str] = &["CC", "CPP", "CXX", "C++", "o", "obj", "a", "so"];

impl CommandLine {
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
            *word == "-" || *before != "-o" && (is_pipe(word) || is_descriptor(word))
        })?;
        Some(word)
    }

    /// Whether the command may link, and can run as kfarm's child. A child cannot read the
    /// terminal.
    pub fn may_link(&self) -> bool {
        let reads_terminal = self.has_any(&["-"]) && io::stdin().is_terminal();
        !reads_terminal && !self.has_any(NO_LINK)
    }
}

fn is_descriptor(word: &str) -> bool {
    STREAMS
        .iter()
        .any(|name| word.ends_with(name) || word.starts_with(name))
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

#[cfg(test)]
mod tests {
    use super::*;
    use kfarm_process::Invocation;
    use std::ffi::OsString;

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
