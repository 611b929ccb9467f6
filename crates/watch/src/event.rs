//! What a watched process is about to do.

use crate::tracee::Program;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Debug)]
pub struct Event<'a> {
    pub call: Call,
    /// The program that makes the call. It is absent for `Call::Execute`, and for writes.
    pub program: Option<&'a Program>,
    /// The dynamic loader makes the call, and not the program's own code.
    pub by_loader: bool,
    pub found: Found,
}

/// What a call from the log has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Found {
    /// The process is stopped until the event has been handled, so the handler sees the files as the call will.
    #[default]
    NotYet,
    Nothing,
    /// A regular file that is older than the watch.
    Old,
    NoLink,
}

/// A relative path starts from the folder in which the watched command began.
#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    /// Opens a file or a folder to read it.
    Read(PathBuf),
    /// Asks for a file's kind, size and times.
    Stat(PathBuf),
    /// Asks only whether something is at the path.
    Test(PathBuf),
    /// Asks whether the path is a link, or where the link leads.
    ReadLink(PathBuf),
    List(PathBuf),
    Execute(PathBuf, Vec<OsString>),
    /// Opens a file to write it from its start, through any link.
    Overwrite(PathBuf),
    /// Opens a new file, which must not exist.
    Create(PathBuf),
    /// Opens a file to write it, and keeps what it holds.
    Update(PathBuf),
    /// Makes a folder or a link, or changes a file in a way that is not followed.
    Modify(PathBuf),
    Rename {
        old: PathBuf,
        new: PathBuf,
    },
    Remove(PathBuf),
    /// Has opened a file that was answered with `Answer::Follow`.
    Opened(PathBuf),
    /// Writes to a followed file, at an offset or else at its end.
    Write {
        path: PathBuf,
        offset: Option<u64>,
        bytes: Vec<u8>,
    },
    Resize(PathBuf, u64),
    /// The program will report each variable that it asks for. `Answer::Missing` lets it use the log.
    ShowsVariables,
    Variable(OsString),
    /// The program calls `localtime`.
    LocalTime,
    /// A program lacks a right that it would have had unwatched: another user or group, or that to trace.
    LacksPrivileges,
    ChangeFolder,
    /// Connects to a Unix socket, or with `None` to a network address.
    Connect(Option<PathBuf>),
    /// Does something whose effect on files cannot be followed. The text says what.
    Unseen(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    GoOn,
    /// Fail a call that opens or examines a path, as if nothing were there.
    Missing,
    /// Fail the call. Only a redirected watch can do this.
    Refuse,
    /// Report what is written to the file that the call opens, under this path.
    Follow(PathBuf),
}
