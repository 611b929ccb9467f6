//! Runs any known compiler on a farm.
//!
//! The driver runs here, but none of the programs that it starts: its **parts**. An agent that has the same parts runs
//! them on the files that this machine guesses they need. The result counts only if they saw what they would see here.

mod farm;
mod listing;
mod on_farm;
mod trial;
mod work;

pub(crate) use farm::Farm;
pub(crate) use work::{Work, printed_by};
