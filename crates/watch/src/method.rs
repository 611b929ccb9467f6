//! The ways to watch a process.

use std::fmt;

/// How a call that a seccomp filter has stopped reaches the watcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The frequent calls come as notifications, and all else through ptrace.
    Notify,
    Ptrace,
}

/// Where a watched process stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stops {
    /// At the calls that name a path, and where it reads a variable. The filter that does this cannot
    /// be taken off, so no process outlives the watch.
    Filtered(Method),
    /// At every call. That is slow, but a process can leave the watch.
    EveryCall,
    /// Only when it has started a program.
    Programs,
}

impl Method {
    /// The quickest comes first.
    pub const ALL: &[Self] = &[Self::Notify, Self::Ptrace];
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Notify => "seccomp notifications",
            Self::Ptrace => "ptrace",
        })
    }
}
