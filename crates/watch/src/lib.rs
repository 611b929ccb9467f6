//! Sees which files a tool and its children use, with no root, no daemon and no library in the
//! tool.
//!
//! A seccomp filter stops the tool at each system call that names a path. A thread of this process
//! reports the call as an [`Event`], and then lets it go on. This crate does not know what a path
//! means to a compiler, and it is no sandbox: a hostile tool can deceive it.

mod calls;
mod detour;
mod event;
mod filter;
mod method;
mod notify;
mod ptrace;
mod registers;
mod tracee;
mod tracees;
mod watch;

pub use event::{Call, Event};
pub use method::Method;
pub use watch::{Watch, Watching};
