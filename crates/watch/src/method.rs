//! The ways to watch a process.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Notify,
    Ptrace,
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
