//! What the user sees on standard error, and the exit statuses that go with it.

use crate::error::CompileError;
use crate::spans;
use kfarm_compiler::diagnostics;
use kfarm_process::Spool;
use kfarm_settings::STRICT;
use kfarm_telemetry::OrLog;
use std::fmt::Display;
use std::io::{self, Write};

pub const FAILURE: u8 = 1;
pub const USAGE: u8 = 2;
/// The status that a shell gives for a program that it cannot find.
pub const NOT_FOUND: u8 = 127;

/// How kfarm's part in a command ends.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Exit(u8),
    /// The command has nothing for kfarm to do, and is to run as it is.
    Unchanged,
}

/// Prints to standard error. A closed standard error is no reason to fail a compile.
pub fn show(diagnostics: impl AsRef<[u8]>) {
    spans::note_diagnostics(diagnostics.as_ref());
    io::stderr()
        .write_all(diagnostics.as_ref())
        .or_log("cannot print diagnostics");
}

/// As `show`, for messages of any length.
pub(crate) fn show_all(messages: &Spool) {
    messages.parts().map_while(Result::ok).for_each(show);
}

/// Prints what a tool wrote to its standard output.
pub(crate) fn show_output(output: &Spool) {
    let mut stdout = io::stdout();
    output
        .copy_to(&mut stdout)
        .and_then(|()| stdout.flush())
        .or_log("cannot print a tool's output");
}

/// Names come from the user's code, and must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(char::is_control, "?")
}

/// Prints an error of kfarm's own, and returns `status`.
pub(crate) fn report(cause: impl Display, hint: Option<&str>, status: u8) -> u8 {
    match hint {
        Some(hint) => show(format!("kfarm: error: {cause}\nkfarm: hint: {hint}\n")),
        None => show(format!("kfarm: error: {cause}\n")),
    }
    status
}

/// Prints the error, and returns the exit status. `is_strict` says that only strict mode kept the
/// stock compiler from taking over.
pub(crate) fn report_error(error: CompileError, is_strict: bool) -> u8 {
    tracing::debug!("failing: {error}");
    match error {
        CompileError::Rejected(errors)
        | CompileError::Frontend { errors, .. }
        | CompileError::Unexplained { errors, .. } => {
            show(errors);
            FAILURE
        }
        CompileError::Refused { cause, hint } => report(cause, Some(&hint), FAILURE),
        CompileError::Limit { message, variable } => report(
            message,
            Some(&format!("raise {variable} to allow more")),
            FAILURE,
        ),
        CompileError::FarmLost(reason) => {
            let hint = format!("without {}=1, this machine would take over", STRICT.name);
            report(reason, Some(&hint), FAILURE)
        }
        CompileError::Fallback(reason) => {
            show(diagnostics::without_colour(reason.diagnostics.as_bytes()));
            let hint = format!(
                "without {}=1, the stock compiler would take over",
                STRICT.name
            );
            report(reason, if is_strict { Some(&hint) } else { None }, FAILURE)
        }
    }
}
