//! The stores that a team shares, behind each launcher's own cache. No state of a store fails a command.

mod delay;
mod place;
mod services;
mod store;

pub use place::Place;
pub use services::Service;
pub use store::{SharedStore, Usage};
