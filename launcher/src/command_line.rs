//! What can be told from the user's words without starting the driver.
//!
//! The driver alone parses the command line. A wrong guess here costs a `-###` or a missed speed-up, never an object.

use crate::program;
use crate::session::Session;
use crate::error::CompileError;
use kfarm_agent::run_failure;
use kfarm_toolchain::flags::UnknownFlag;
use kfarm_toolchain::{Invocation, Listing, RunError};
use std::ffi::OsString;
use std::io::{IsTerminal, Read};

/// With one of these the user wants the driver's own output, or the command reads or writes a stream.
const LEAVE_ALONE: &[&str] = &["-", "-###", "-v", "--verbose", "--version", "-E", "-M", "-MM", "-fsyntax-only"];

const NO_LINK: &[&str] = &["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-###", "--version"];

/// The driver acts on these itself, so its jobs do not show them.
const FOR_THE_DRIVER: &[&str] = &["-MJ", "-gen-cdb-fragment-path", "-fproc-stat-report", "-gen-reproducer", "-time"];

/// The word after one of these is not the driver's.
const FORWARDERS: &[&str] = &["-Xcuda-ptxas", "-Xlinker", "-Xoffload-linker", "-Xassembler", "-MF", "-MT", "-MQ"];

/// Enough to reach the flags in any real response file, and a bound on one that includes itself.
const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

pub(crate) struct CommandLine {
    pub stock: Invocation,
    /// The arguments with those of response files in place, cut roughly.
    words: Vec<String>,
    /// Some response file could not be looked into.
    opaque: bool,
    response_files: Vec<Vec<u8>>,
}

/// Only a regular file can be read without taking its contents from the compiler.
fn read_response_file(path: &str) -> Option<(Vec<String>, Vec<u8>)> {
    std::fs::metadata(path).ok().filter(|file| file.is_file())?;
    let mut contents = Vec::new();
    std::fs::File::open(path).ok()?.take(MAX_RESPONSE_BYTES).read_to_end(&mut contents).ok()?;
    let text = String::from_utf8_lossy(&contents).replace(['"', '\'', '\u{feff}', '\u{fffd}', '\0'], "");
    Some((text.split_whitespace().map(str::to_owned).collect(), contents))
}

impl CommandLine {
    pub fn new(stock: Invocation) -> Self {
        let mut pending: Vec<String> = stock.args.iter().rev().map(|arg| arg.to_string_lossy().into_owned()).collect();
        let (mut words, mut opaque, mut opened, mut response_files) = (Vec::new(), false, 0, Vec::new());
        while let Some(word) = pending.pop() {
            if let Some(path) = word.strip_prefix('@').filter(|_| opened < MAX_RESPONSE_FILES) {
                opened += 1;
                match read_response_file(path) {
                    Some((more, contents)) => {
                        opaque |= contents.len() as u64 == MAX_RESPONSE_BYTES || opened == MAX_RESPONSE_FILES;
                        pending.extend(more.into_iter().rev());
                        response_files.push(contents);
                    }
                    // `-###` would drain a pipe, and leave nothing for a fallback.
                    None if std::fs::exists(path).unwrap_or(false) => words.push("-".to_owned()),
                    None => opaque = true,
                }
            } else if FORWARDERS.contains(&word.as_str()) {
                // The driver expands a response file even there.
                pending.pop_if(|next| !next.starts_with('@'));
            } else {
                words.push(word);
            }
        }
        Self { stock, words, opaque, response_files }
    }

    /// Whether the command is worth a `-###`.
    pub fn may_offload(&self) -> bool {
        self.has_offload_flag() && !self.is_to_be_left_alone()
    }

    pub fn has_offload_flag(&self) -> bool {
        let signs = ["--offload-arch", "--offload-targets", "--offload-link", "-fopenmp-targets", "--config"];
        self.opaque || self.words.iter().any(|word| signs.iter().any(|sign| word.starts_with(sign)))
    }

    /// Whether it may be a compiler that links, and can run as kfarm's child. A child cannot read the terminal.
    pub fn may_link(&self) -> bool {
        let reads_terminal = self.words.iter().any(|word| word == "-") && std::io::stdin().is_terminal();
        !reads_terminal && !self.words.iter().any(|word| NO_LINK.contains(&word.as_str()))
    }

    /// The GPUs that it names, as `sm_80`.
    pub fn architectures(&self) -> impl Iterator<Item = &str> {
        let lists = self.values("--offload-arch=").chain(self.values("-march=").filter(|name| name.starts_with("sm_")));
        lists.flat_map(|list| list.split(','))
    }

    /// Whether it may be clang compiling a plain file.
    pub fn may_compile(&self) -> bool {
        self.words.iter().any(|word| word == "-c")
            && !self.is_to_be_left_alone()
            && program::may_be_clang(&self.stock.program)
    }

    fn is_to_be_left_alone(&self) -> bool {
        self.words.iter().any(|word| LEAVE_ALONE.contains(&word.as_str()))
    }

    /// What follows `start` in each word that has it.
    pub fn values(&self, start: &'static str) -> impl Iterator<Item = &str> {
        self.words.iter().filter_map(move |word| word.strip_prefix(start))
    }

    /// Their contents, or `None` if one could not be looked into.
    pub fn response_files(&self) -> Option<impl Iterator<Item = &[u8]>> {
        (!self.opaque).then(|| self.response_files.iter().map(Vec::as_slice))
    }

    /// `None` if the command itself has no such flag.
    pub fn without_save_temps(&self) -> Option<Self> {
        let mut stock = self.stock.clone();
        stock.args.retain(|arg| {
            !arg.to_string_lossy().trim_start_matches('-').starts_with("save-temps")
                || !arg.to_string_lossy().starts_with('-')
        });
        (stock != self.stock).then(|| Self::new(stock))
    }

    /// A flag whose effect would be lost if kfarm ran the driver's jobs in its place.
    pub fn flag_for_the_driver(&self) -> Option<UnknownFlag> {
        let is_for_driver = |word: &&String| FOR_THE_DRIVER.iter().any(|start| word.starts_with(start));
        self.words.iter().find(is_for_driver).cloned().map(UnknownFlag)
    }

    /// The driver's jobs. `None` if it is not clang, or rejects the command line in its own words.
    pub async fn list(&self, session: &Session<'_>) -> Result<Option<Listing>, CompileError> {
        let mut driver = self.piped_with(&["-###"]).command();
        match session.settings.limits.run(driver.env("TMPDIR", session.scratch()?)).await {
            Ok(finished) if finished.status.success() => {
                Ok(Some(Listing::parse(&finished.stderr)).filter(|listing| !listing.has_error))
            }
            Ok(_) | Err(RunError::Io(_)) => Ok(None),
            Err(limit) => Err(run_failure("the compiler driver", &limit).into()),
        }
    }

    /// The command with more flags, for a run whose output is piped, and which must so be told when to use colour.
    pub fn piped_with(&self, flags: &[&str]) -> Invocation {
        let chosen = |word: &String| word.contains("color-diagnostics") || word.contains("diagnostics-color");
        let last_choice = self.words.iter().rfind(|word| word.starts_with("-f") && chosen(word));
        let automatic = last_choice.is_none_or(|word| word.ends_with("=auto"));
        let colour = automatic && terminal_has_colour();
        let added =
            colour.then_some("-fcolor-diagnostics").into_iter().chain(flags.iter().copied()).map(OsString::from);
        let mut listing = self.stock.clone();
        let end = listing.args.iter().position(|arg| arg == "--").unwrap_or(listing.args.len());
        listing.args.splice(end..end, added);
        listing
    }
}

/// Decides as LLVM does.
fn terminal_has_colour() -> bool {
    let term = std::env::var("TERM").unwrap_or_default();
    let known = ["ansi", "cygwin", "linux"].contains(&term.as_str())
        || ["screen", "xterm", "vt100", "rxvt"].iter().any(|family| term.starts_with(family))
        || term.ends_with("color");
    known && std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_offload(args: &str) -> bool {
        let args = args.split(' ').map(OsString::from).collect();
        CommandLine::new(Invocation { program: "cc".into(), args }).may_offload()
    }

    #[test]
    fn only_offload_compiles_start_the_driver() {
        assert!(may_offload("-fopenmp --offload-arch=sm_80 -Xcuda-ptxas -v -c a.c"));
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
