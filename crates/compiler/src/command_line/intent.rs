//! Guesses from the words alone whether a command compiles, offloads or links.

use super::words::CommandLine;
use crate::families::is_among;
use crate::flags::{Argument, Meaning, Reader};
use crate::{program, response_files};
use kfarm_process::joined;
use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

impl CommandLine {
    /// Whether kfarm may have work in the command. No program is started to find out.
    pub fn may_have_work(&self) -> bool {
        self.is_for_clangs_driver() || self.is_compile()
    }

    /// Whether the command is worth a `clang -###`.
    pub fn is_for_clangs_driver(&self) -> bool {
        self.may_offload() || self.may_compile()
    }

    /// The user wants the driver's own output, or the command reads or writes a stream.
    fn must_be_left_alone(&self) -> bool {
        self.has(Meaning::WritesNoCode) || self.is_verbose() || self.stream().is_some()
    }

    /// Whether the command may compile or link offload code.
    pub fn may_offload(&self) -> bool {
        self.has_offload_flag() && !self.must_be_left_alone()
    }

    /// Whether the command is a compiler's, and may turn offloading on.
    pub fn has_offload_flag(&self) -> bool {
        let is_named = self.has(Meaning::Offloads);
        if !is_named && !self.has_unread_words() && !self.has(Meaning::Configures) {
            return false;
        }
        let program = &self.stock.program;
        if program::is_a_compilers_name(program.as_os_str()) || program::may_be_clang(program) {
            return true;
        }
        // Other programs take `--config` or `@file` too, and would do their whole work for `-###`.
        // A compiler's wrapper can have any name, so it must show both an offload flag and an
        // input.
        (is_named || self.all(Meaning::Configures).any(configures_offloading))
            && (self.has(Meaning::Source) || self.words().any(is_linkable))
    }

    /// Whether the command may be clang compiling a plain file.
    pub fn may_compile(&self) -> bool {
        self.words().any(|word| word == "-c")
            && !self.must_be_left_alone()
            && program::may_be_clang(&self.stock.program)
    }

    /// Whether the command compiles sources without linking them, by any compiler.
    pub fn is_compile(&self) -> bool {
        self.has(Meaning::Compiles)
            && !self.has(Meaning::WritesNoCode)
            && (self.has(Meaning::Source) || self.has(Meaning::Language) && self.stream().is_some())
    }

    pub fn has_relocatable_code(&self) -> bool {
        self.words().any(|word| word == "-fgpu-rdc")
    }

    /// Whether the words alone say that the command may link HIP's relocatable device code.
    pub fn may_link_hip(&self) -> bool {
        let is_for_another_model = self
            .words()
            .any(|word| word.starts_with("-fopenmp") || word.contains("=sm_"));
        self.may_link()
            && self.has_relocatable_code()
            && (!is_for_another_model || self.words().any(|word| word == "--hip-link"))
    }

    /// Whether the command may have sources, which a link would then compile first.
    pub fn may_have_sources(&self) -> bool {
        self.has(Meaning::Source) || self.has(Meaning::Language)
    }

    /// Whether a compiler of a known name compiles a source and links it.
    pub fn compiles_and_links(&self) -> bool {
        self.may_link()
            && program::is_a_compilers_name(self.stock.program.as_os_str())
            && self.has(Meaning::Source)
    }

    /// Whether clang is to write a C++20 module, which unlike a precompiled header holds no times of files.
    pub fn makes_module_interface(&self) -> bool {
        let is_module = |source: &PathBuf| {
            source
                .extension()
                .is_some_and(|end| is_among("cppm ccm cxxm c++m", &end.to_string_lossy()))
        };
        match self.all(Meaning::Language).last() {
            Some(language) => language.value() == Path::new("c++-module"),
            None => self.sources().iter().all(is_module),
        }
    }

    pub fn has_device_debug_info(&self) -> bool {
        self.has(Meaning::DebugInfo)
    }

    pub fn is_verbose(&self) -> bool {
        self.has(Meaning::Verbose)
    }

    /// A word that names an input which can be read only once, or standard output.
    pub fn stream(&self) -> Option<&Path> {
        let mut own = self
            .arguments
            .iter()
            .filter(|flag| !flag.is(Meaning::Foreign));
        let stream = own.find(|flag| {
            let word = flag.value().as_os_str().as_bytes();
            let path = Path::new(OsStr::from_bytes(word.strip_prefix(b"@").unwrap_or(word)));
            let is_special_response_file =
                word.starts_with(b"@") && path.exists() && !path.is_file();
            flag.words.iter().any(|word| word == "-")
                || is_special_response_file
                || !flag.is(Meaning::Object)
                    && !word.starts_with(b"-")
                    && response_files::is_stream(path)
        });
        stream.map(Argument::value)
    }

    /// Whether the command may link, and can run as kfarm's child. A child cannot read the
    /// terminal.
    pub fn may_link(&self) -> bool {
        let reads_terminal = self.words().any(|word| word == "-") && io::stdin().is_terminal();
        !reads_terminal && !self.has(Meaning::Compiles) && !self.has(Meaning::WritesNoCode)
    }
}

fn configures_offloading(flag: &Argument) -> bool {
    let path = flag.value().as_os_str().as_bytes();
    let file = joined(
        "@",
        OsStr::from_bytes(path.strip_prefix(b"=").unwrap_or(path)),
    );
    Reader::Driver
        .read(&response_files::expand(&[file]))
        .iter()
        .any(|flag| flag.is(Meaning::Offloads))
}

fn is_linkable(word: &str) -> bool {
    [".o", ".obj", ".a", ".so"]
        .iter()
        .any(|end| word.ends_with(end))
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
