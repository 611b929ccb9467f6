//! GCC.

pub(crate) mod family;
mod plain_compile;

pub use plain_compile::{PlainCompile, headers_in};
