//! Prints a layout as canonical IR: only what it uses, with everything renumbered in order of first
//! use.

mod host;
mod lists;
mod names;
mod other_callers;
mod other_mode;
mod printer;
mod rewrite;

pub(crate) use host::{HostForm, print_host};
pub(crate) use printer::Printer;
