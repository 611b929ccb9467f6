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
