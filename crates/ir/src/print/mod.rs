//! Prints a layout as canonical IR: only what it uses, with everything renumbered in order of first
//! use.

mod lists;
mod names;
mod printer;
mod rewrite;

pub(crate) use printer::Printer;
