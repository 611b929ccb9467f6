//! What a watched process is about to do.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The process is stopped until the event has been handled, so the handler sees the files as the
/// call will.
#[derive(Debug)]
pub struct Event<'a> {
    pub call: Call,
    /// The real path of the program that makes the call. It is absent for `Call::Execute`.
    pub program: Option<&'a Path>,
    /// The dynamic loader makes the call, and not the program's own code.
    pub by_loader: bool,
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
    /// Writes a file from its start, through any link.
    Overwrite(PathBuf),
    /// Changes a file, and keeps some of what it held.
    Modify(PathBuf),
    /// Puts a new file, link or folder at the path.
    Replace(PathBuf),
    Remove(PathBuf),
    ChangeFolder,
    /// Connects to a Unix socket, or with `None` to a network address.
    Connect(Option<PathBuf>),
    /// Does something whose effect on files cannot be followed. The text says what.
    Unseen(&'static str),
}
