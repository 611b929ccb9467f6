//! The one way from a device module to its code, for a compile, a link with LTO and
//! `kfarm codegen`.

mod backend;
pub(crate) mod images;
pub mod merge;
mod run;

pub use backend::Backend;
pub(crate) use backend::options_of;
pub use run::{in_pieces, whole};
