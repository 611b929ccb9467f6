//! GCC.

pub(crate) mod family;
pub mod modules;
mod plain_compile;

pub use plain_compile::{PlainCompile, headers_in, overlooks_comments};
