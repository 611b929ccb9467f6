//! A cached step: a key, a way to run, and what it made. [`obtain`] finds, runs, checks and keeps any step,
//! and gives it statistics, a trace and an answer for `kfarm explain`.

mod key;
pub mod last_compile;
mod made;
mod obtain;
mod record;
mod stores;

pub(crate) use key::{Ingredients, Key};
pub use made::{DEPFILE, MESSAGES, Made, OBJECT, SPLIT_DEBUG, STANDARD_OUTPUT};
pub(crate) use obtain::{Step, find, obtain, obtain_from};
pub(crate) use stores::ResultStore;
