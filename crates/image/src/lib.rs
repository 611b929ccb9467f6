//! Cubins, offload packages and host objects as bytes: rename, pack, embed and check.
//!
//! A cubin is changed only in place, or by appending to it and repointing a header, so no offset in
//! it ever moves. This crate is pure: it knows no file, process or IR.
#![forbid(unsafe_code)]

mod bundle;
mod containers;
mod elf;
mod embed;
mod entries;
mod error;
mod exports;
mod fatbin;
mod library;
mod lines;
mod linked;
mod merge;
mod package;
mod resources;
mod symbols;

pub use containers::{BITCODE_MAGIC, Contents, Models, contents, is_all_bitcode};
pub use embed::{STUB_PACKAGE, embed, embed_bundle, embedded};
pub use entries::Entry;
pub use error::Error;
pub use exports::Exports;
pub use library::{Needs, has_symbol, interface, needs};
pub use lines::change_lines;
pub use linked::{LinkedProgram, definitions, exports_for};
pub use merge::merge_objects;
pub use package::{Image, pack, unpack};
pub use resources::resources;
pub use symbols::{
    Symbols, edit_contents, is_relocatable, is_shared_library, rename, require, shows_its_text,
    symbols, weaken_hidden_references,
};
