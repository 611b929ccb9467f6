//! Textual LLVM IR: read it, give its kernels stable names, split it into pieces and print them canonically.
//!
//! The text is read at the level of top-level entities and their references, and everything else is kept
//! verbatim, so one build serves many LLVM versions. This crate is pure: it knows no file, process or cache.
#![forbid(unsafe_code)]

mod assembly;
mod body;
mod debug_info;
mod graph;
mod group;
mod host;
mod lex;
mod module;
mod naming;
mod piece;
mod print;
mod refusal;
mod runtime;
mod split;
mod symbol;

pub use assembly::assembly_reads_files;
pub use host::{HostModule, offload_table};
pub use module::ParseError;
pub use naming::{FileId, Inode, Naming, UnitId};
pub use piece::{Piece, Renames};
pub use refusal::WholeReason;
pub use split::{MAX_KERNEL_PIECES, Split, split, whole};
