//! A program with its arguments.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use tokio::process::Command;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

/// One word of a flag and its value, as in `-Lfolder` or `--cuda-path=folder`.
pub fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut word = OsString::from(flag);
    word.push(value);
    word
}

impl Invocation {
    pub fn of_command(command: &std::process::Command) -> Self {
        Self {
            program: command.get_program().into(),
            args: command.get_args().map(OsStr::to_owned).collect(),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    pub fn has(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }

    /// The word after the last `flag`.
    pub fn value_of(&self, flag: &str) -> Option<&OsStr> {
        self.args
            .windows(2)
            .rfind(|pair| pair[0] == flag)
            .map(|pair| &*pair[1])
    }

    /// What follows `start` in the last word that begins with it.
    pub fn joined_value(&self, start: &str) -> Option<&OsStr> {
        self.args
            .iter()
            .rev()
            .find_map(|arg| arg.as_bytes().strip_prefix(start.as_bytes()))
            .map(OsStr::from_bytes)
    }

    /// Whether the program's file name starts with `name`, as `clang-19` does with `clang`.
    pub fn is_named(&self, name: &str) -> bool {
        self.program
            .file_name()
            .is_some_and(|file| file.as_bytes().starts_with(name.as_bytes()))
    }
}

/// The command as it could be typed into a shell.
impl fmt::Display for Invocation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [self.program.as_os_str()]
            .into_iter()
            .chain(self.args.iter().map(OsString::as_os_str));
        let line = shlex::bytes::Quoter::new()
            .allow_nul(true)
            .join(words.map(OsStr::as_bytes));
        out.write_str(&String::from_utf8_lossy(&line.map_err(|_| fmt::Error)?))
    }
}
