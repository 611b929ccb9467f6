//! Says whose fault it is that a tool ended badly: the input's, a limit's or the machine's.

use kfarm_proto::{Failure, FailureKind};
use rustix::process::Signal;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// What the kernel sends for want of memory, and a terminal or a batch system to every process of a job.
const FROM_OUTSIDE: [Signal; 6] = [
    Signal::KILL,
    Signal::TERM,
    Signal::INT,
    Signal::HUP,
    Signal::USR1,
    Signal::USR2,
];

pub(crate) fn run_failure(stage: &str, error: &std::io::Error) -> Failure {
    Failure::environment(format!("{stage} could not be run: {error}"))
}

pub fn tells_of_a_full_disk(diagnostics: &str) -> bool {
    const SIGNS: [&str; 2] = ["No space left on device", "Disk quota exceeded"];
    // Indented lines quote the user's source.
    let mut lines = diagnostics.lines().filter(|line| !line.starts_with(' '));
    lines.any(|line| SIGNS.iter().any(|sign| line.contains(sign)))
}

/// Whether a tool ended by no fault of its own.
pub fn was_killed(status: ExitStatus) -> bool {
    FROM_OUTSIDE
        .iter()
        .any(|signal| status.signal() == Some(signal.as_raw()))
}

/// Describes a tool that exited with an error, crashed, or was killed.
pub fn exit_failure(stage: &str, status: ExitStatus, diagnostics: String) -> Failure {
    let kind = if was_killed(status) || tells_of_a_full_disk(&diagnostics) {
        FailureKind::Environment
    } else {
        FailureKind::Compiler
    };
    Failure {
        diagnostics,
        ..Failure::new(kind, format!("{stage} failed ({status})"))
    }
}

/// The exit status as a shell would give it: 128 plus the signal, for a tool that died of one.
pub fn exit_status(status: ExitStatus) -> u8 {
    match (status.code(), status.signal()) {
        (Some(code), _) => code as u8,
        (None, Some(signal)) => 128 + signal as u8,
        (None, None) => 1,
    }
}
