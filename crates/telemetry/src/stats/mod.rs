//! The counters behind `kfarm stats`, kept as JSON beside the cache.

mod counters;
mod file;

pub use counters::{Incident, Stats};
pub use file::{add, load, reset};
