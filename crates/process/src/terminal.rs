//! A terminal of kfarm's own for a tool's standard error, so that any compiler chooses the colours
//! and the width that it would without kfarm.

use kfarm_telemetry::OrLog;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::process::Stdio;
use tokio::process::Command;
use tokio::task::JoinHandle;

pub(crate) struct Terminal(JoinHandle<Vec<u8>>);

impl Terminal {
    /// Gives the command a terminal, if this process's standard error is one.
    pub fn like_standard_error(command: &mut Command) -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let (mut own_end, tools_end) = open().or_log("the tool gets no terminal")?;
        command.stderr(tools_end);
        Some(Self(tokio::task::spawn_blocking(move || {
            let mut printed = Vec::new();
            // A terminal has no end of file. Its read fails when the last writer has gone.
            own_end
                .read_to_end(&mut printed)
                .or_log("the tool's terminal has closed");
            printed
        })))
    }

    /// What the command printed. Call this when it has ended.
    pub async fn finish(self, command: &mut Command) -> Vec<u8> {
        // The command still holds the tool's end open.
        command.stderr(Stdio::null());
        self.0
            .await
            .or_log("cannot read the tool's terminal")
            .unwrap_or_default()
    }
}

fn open() -> io::Result<(File, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let own_end = pty::openpt(flags)?;
    pty::unlockpt(&own_end)?;
    let tools_end = pty::ioctl_tiocgptpeer(&own_end, flags)?;
    let mut modes = termios::tcgetattr(&tools_end)?;
    modes.make_raw();
    termios::tcsetattr(&tools_end, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&tools_end, termios::tcgetwinsize(io::stderr())?)?;
    Ok((own_end.into(), tools_end.into()))
}
