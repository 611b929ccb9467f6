//! Keeps clang's colours when kfarm reads its messages through a pipe.

use super::words::CommandLine;
use kfarm_process::Invocation;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

impl CommandLine {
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
        let choices = self.words().filter(|word| {
            word.starts_with("-f")
                && (word.contains("color-diagnostics") || word.contains("diagnostics-color"))
        });
        choices.last().is_none_or(|word| word.ends_with("=auto"))
    }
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
