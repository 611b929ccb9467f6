//! Reads a compiler's command, and answers with a [`Recipe`]: compile a file whole, compile it with
//! offload code, or link.
//!
//! Each [`Compiler`] family has a folder of its own. This crate knows command lines and what
//! compilers print. It does not know IR, the cache or the farm.
#![forbid(unsafe_code)]

mod base;
pub mod clang;
mod command_line;
mod compiler;
pub mod complaint;
pub mod depfile;
pub mod diagnostics;
mod family;
mod outputs;
pub mod program;
mod recipe;
mod unit;

pub use base::Base;
pub use command_line::CommandLine;
pub use compiler::Compiler;
pub use outputs::{OutputFile, Outputs};
pub use recipe::{Plan, PlanError, Recipe, UnknownFlag, Unsupported};
pub use unit::{Assembler, Device, Language, RuntimeLink, Unit};
