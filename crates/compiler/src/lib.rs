//! Reads a compiler's command, and answers with a [`Recipe`]: compile a plain file, compile one
//! with offload code, link, or run the command as it is and cache it whole.
//!
//! Each [`Compiler`] family has a file or a folder of its own. This crate knows command lines and
//! what compilers print. It does not know IR, the cache or the farm.
#![forbid(unsafe_code)]

mod base;
pub mod clang;
mod command_line;
mod compiler;
pub mod complaint;
pub mod depfile;
pub mod diagnostics;
mod family;
pub mod gcc;
mod other;
mod outputs;
mod path_words;
pub mod program;
mod recipe;
mod relocation;
mod spellings;
mod unit;
mod whole_command;

pub use base::Base;
pub use command_line::{CLANG_AST_MAGIC, CommandLine, OWN_HEADER_END, Precompiled};
pub use compiler::Compiler;
pub use outputs::{OutputFile, Outputs};
pub use recipe::{Plan, PlanError, Recipe, UnknownFlag, Unsupported};
pub use spellings::Spellings;
pub use unit::{Assembler, Device, Language, RuntimeLink, Unit};
pub use whole_command::{TERMINAL_VARIABLES, WholeCommand};
