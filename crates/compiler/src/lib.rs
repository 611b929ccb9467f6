//! Reads a compiler's command, and answers with a [`Recipe`]: compile a plain file, compile one
//! with offload code, link, or run the command as it is and cache it whole.
//!
//! Each [family](families) of compilers has a file or a folder of its own. This crate knows command lines,
//! and what compilers print and do. It does not know IR, the cache or the farm.
#![forbid(unsafe_code)]

mod base;
pub mod clang;
mod command_line;
pub mod comments;
pub mod complaint;
pub mod depfile;
pub mod diagnostics;
pub mod families;
mod family;
mod flags;
pub mod fortran;
pub mod gcc;
pub mod mentions;
pub mod nvcc;
pub mod parts;
pub mod program;
mod recipe;
mod relocation;
pub mod response_files;
mod spellings;
mod unit;
mod whole_command;

pub use base::Base;
pub use command_line::{CLANG_AST_MAGIC, CommandLine, OWN_HEADER_END, Precompiled};
pub use flags::{object_in, starts_with_any, without_outputs};
pub use recipe::{Plan, PlanError, Recipe, UnknownFlag, Unsupported};
pub use spellings::Spellings;
pub use unit::{Assembler, BundlePlace, Bundler, Device, Finisher, Language, Outputs, Unit};
pub use whole_command::WholeCommand;
