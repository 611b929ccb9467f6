//! What a run of tools depended on, and whether that still holds.
//!
//! An [`Observation`] watches the tools, and ends in an [`InputSnapshot`] and a list of what they
//! wrote. This crate knows files and their times. It does not know what was made from them.

#![forbid(unsafe_code)]

mod check;
mod clock;
mod copies;
mod effects;
mod elsewhere;
mod file_digests;
mod files;
mod folders;
mod gather;
mod look;
pub mod machine;
mod observation;
mod places;

mod record;
mod routes;
mod scope;
mod searches;
mod snapshot;
mod stamp;
mod start;
mod text_signs;
mod tree;
mod twins;
mod uncached;
mod variables;

pub use copies::is_in_file;
pub use effects::{Effects, Written};
pub use file_digests::file_digest;
pub use files::{bytes_of, digest_of, path_of, starts_with, text_of};
pub use observation::{Observation, Observed};
pub use scope::{SCRATCH_STAND_IN, Scope, Subject};
pub use snapshot::InputSnapshot;
pub use stamp::FileStamp;
pub use start::Start;
pub use tree::{BASE_STAND_IN, Guess, Listing, View, contents_of};
pub use uncached::{Cause, Uncached};
pub use variables::names_private_folder;
