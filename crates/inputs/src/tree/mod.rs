//! A part of one machine's file system, as a message, and as a view that tools on another machine
//! run in.

mod guess;
mod listing;
mod view;
mod walk;

pub use guess::Guess;
pub use listing::{BASE_STAND_IN, Listing};
pub use view::{View, contents_of};
