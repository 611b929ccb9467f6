//! The inside of a snapshot: facts that are inferred from depfiles and from the directives in
//! sources.

pub(crate) mod check;
mod directives;
pub(crate) mod files;
mod folders;
pub(crate) mod gather;
