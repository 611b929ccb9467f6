//! Textual LLVM IR: read it, give its kernels stable names, split it into canonical pieces, and
//! repair it.
//!
//! The text is read at the level of top-level entities and their references, and everything else is
//! kept verbatim, so one build serves many LLVM versions. This crate is pure: it knows no file,
//! process or cache.
#![forbid(unsafe_code)]

mod aliases;
mod assembly;
mod body;
mod closed;
mod code;
mod debug_info;
mod graph;
mod group;
mod host;
mod host_split;
mod inspect;
mod lex;
mod limitation;
mod modes;
mod module;
mod naming;
mod numbered_types;
mod pack;
mod piece;
mod positions;
mod print;
mod refusal;
mod repair;
mod runtime;
mod split;
mod symbol;
mod table_bitcode;
mod types;
mod weak_order;

pub use aliases::Aliases;
pub use assembly::{assembly_reads_files, may_include_a_file};
pub use closed::{anchor, close};
pub use host::{
    HostModule, count_kernels, global_names, moved_table, offload_table, without_offload_table,
};
pub use host_split::{HostPiece, split_host, without_use_orders};
pub use inspect::{Place, Program, Site, Space, Step};
pub use limitation::BackendLimitation;
pub use module::ParseError;
pub use naming::{
    FileId, Inode, Naming, UnitId, demangle, function_and_line, kernel_origin, without_file_id,
};
pub use numbered_types::name_numbered_types;
pub use pack::MAX_KERNEL_PIECES;
pub use piece::{Piece, trial_name};

pub use refusal::WholeReason;
pub use repair::Repaired;
pub use runtime::{STATELESS, is_driver_function};

pub use split::{Split, SplitOptions, split};
pub use table_bitcode::table_bitcode;
pub use weak_order::in_fixed_order;
