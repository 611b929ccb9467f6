//! A tool's standard output and standard error.

use crate::spool::Spool;
use kfarm_telemetry::OrLog;
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Command, Stdio};
use tokio::net::unix::pipe::Receiver;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    Captured,
    /// Captured, and also passed on as they come. Where this process has a terminal, the tool gets one too.
    Relayed,
    /// As `Relayed`, but nothing is passed on.
    Muted,
    /// Captured from a terminal, although this process may have none.
    OnTerminal,
    /// This process's own, so that nothing is collected.
    Inherited,
}

impl Streams {
    /// A run that only repeats an earlier one must print nothing.
    pub fn relayed_unless(is_repeat: bool) -> Self {
        if is_repeat {
            Self::Muted
        } else {
            Self::Relayed
        }
    }
}

/// The end at which this process reads one of a tool's streams.
pub(crate) struct Stream {
    /// A pipe or a terminal. It is `None` once every writer has gone.
    end: Option<Receiver>,
    relay: Option<File>,
    text: Spool,
}

/// A terminal like this process's, so that any compiler chooses the colours and the width that it
/// would without kfarm.
fn terminal_like(own: Option<BorrowedFd<'_>>) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let own_end = pty::openpt(flags)?;
    pty::unlockpt(&own_end)?;
    let tools_end = pty::ioctl_tiocgptpeer(&own_end, flags)?;
    let mut modes = termios::tcgetattr(&tools_end)?;
    modes.make_raw();
    termios::tcsetattr(&tools_end, OptionalActions::Now, &modes)?;
    if let Some(own) = own {
        termios::tcsetwinsize(&tools_end, termios::tcgetwinsize(own)?)?;
    }
    Ok((own_end, tools_end))
}

impl Stream {
    /// `own` is this process's stream of the same kind. Also returns the tool's end.
    pub fn new(streams: Streams, own: impl AsFd) -> io::Result<(Self, Stdio)> {
        let mut stream = Self {
            end: None,
            relay: None,
            text: Spool::default(),
        };
        if streams == Streams::Inherited {
            return Ok((stream, Stdio::inherit()));
        }
        let own = own.as_fd();
        let mut terminal = None;
        if streams == Streams::Relayed {
            stream.relay = Some(own.try_clone_to_owned()?.into());
        }
        if streams == Streams::OnTerminal {
            terminal = Some(terminal_like(None)?);
        } else if streams != Streams::Captured && own.is_terminal() {
            terminal = terminal_like(Some(own)).or_log("the tool gets no terminal");
        }
        let (own_end, tools_end) = match terminal {
            Some(ends) => ends,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        rustix::io::ioctl_fionbio(&own_end, true)?;
        stream.end = Some(Receiver::from_owned_fd_unchecked(own_end)?);
        Ok((stream, tools_end.into()))
    }

    /// Takes all that has been written so far. Returns whether more may come.
    fn drain(&mut self) -> bool {
        let Some(end) = &self.end else { return false };
        let mut buffer = [0; 16 << 10];
        loop {
            // A terminal has no end of file. Its read fails when the last writer has gone.
            let bytes = match rustix::io::read(end, &mut buffer) {
                Ok(count @ 1..) => &buffer[..count],
                other => return matches!(other, Err(Errno::AGAIN | Errno::INTR)),
            };
            self.text.write(None, bytes);
            if let Some(relay) = &mut self.relay {
                relay
                    .write_all(bytes)
                    .or_log("cannot pass on what a tool prints");
            }
        }
    }

    /// Runs until it is dropped, unless it fails.
    pub async fn read(&mut self) -> io::Error {
        while let Some(end) = &self.end {
            if let Err(error) = end.readable().await {
                return error;
            }
            // This makes the next wait last until more has come.
            drop(end.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into())));
            if !self.drain() {
                self.end = None;
            }
        }
        std::future::pending().await
    }

    /// Call this when the tool has ended. A process that it left behind may keep the stream for as long
    /// as it likes, and what that prints still reaches the user.
    pub fn finish(mut self) -> Spool {
        if let (true, Some(end), Some(relay)) = (self.drain(), self.end, self.relay) {
            pass_on(end, relay).or_log("a daemon loses its output");
        }
        self.text
    }
}

fn pass_on(from: Receiver, to: File) -> io::Result<()> {
    let mut cat = Command::new("cat");
    cat.stdin(from.into_blocking_fd()?)
        .stdout(to)
        .stderr(Stdio::null());
    cat.spawn().map(drop)
}
