//! The one table of flags, and the reader that cuts a command's words into arguments by it.

mod argument;
mod flag;
mod table;

pub(crate) use argument::{Argument, Reader};
pub(crate) use flag::{Meaning, Stage};

pub fn starts_with_any(word: impl AsRef<std::ffi::OsStr>, starts: &str) -> bool {
    let word = word.as_ref().as_encoded_bytes();
    starts
        .split_whitespace()
        .any(|start| word.starts_with(start.as_bytes()))
}

/// A driver's words, without those that name its outputs or ask for a depfile.
pub fn without_outputs(words: &[String]) -> Vec<String> {
    let mut flags = Reader::Driver.read(words);
    flags.retain(|flag| {
        !flag.is_output() && !flag.is(Meaning::AsksForDepfile) && !flag.is(Meaning::Database)
    });
    let kept = flags.iter().flat_map(|flag| &flag.words);
    kept.map(|word| word.display().to_string()).collect()
}

/// The value of a driver's last `-o`.
pub fn object_in(words: &[String]) -> Option<std::path::PathBuf> {
    let flags = Reader::Driver.read(words);
    Some(flags.iter().rfind(|flag| flag.name == "-o")?.value().into())
}
