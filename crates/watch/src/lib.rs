//! Sees which files and variables a tool and its children use, with no root and no daemon.
//!
//! A thread of this process traces the tool, which stops at each system call that names a path. The
//! thread reports the call as an [`Event`], and then lets it go on. This crate does not know what a
//! path means to a compiler, and it is no sandbox: a hostile tool can deceive it.

mod calls;
mod detour;
mod event;
mod filter;
mod guide;
mod handover;
mod lease;
mod library;
mod log;
mod method;
mod notify;
mod ptrace;
mod registers;
mod tracee;
mod tracees;
mod watch;
mod writes;

pub use event::{Answer, Call, Event, Found};
pub use guide::Guide;
pub use handover::{Started, Successor};
pub use lease::has_no_writer;
pub use method::{Method, Stops};
pub use tracee::Program;

pub use watch::{Watch, Watching};
