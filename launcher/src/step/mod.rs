//! A cached step: a key, a way to run, and what it made. [`obtain`] finds, runs, checks and keeps any step,
//! and gives it statistics, a trace and an answer for `kfarm explain`.

mod costs;
mod key;
pub mod last_compile;
mod look_up;
mod made;
mod obtain;
mod places;
mod record;
mod shared;
mod stores;

pub(crate) use key::{Ingredients, Key};
pub(crate) use look_up::find;
pub use made::{DEPFILE, MESSAGES, Made, OBJECT, SPLIT_DEBUG, STANDARD_OUTPUT};
pub(crate) use obtain::{Step, obtain, obtain_from};
pub(crate) use places::{may_name_base, serves_elsewhere, working_folders};
pub(crate) use record::to_made;
pub(crate) use stores::{ResultStore, StoreKind};
