//! The stages of a compile. `sources.rs` serves a command, and `offload.rs` calls the stages in
//! order.

mod database;
mod device_side;
pub mod frontends;
mod header;
mod header_times;
mod host_backend;
mod host_pieces;
mod messages;
pub mod offload;
mod sources;
mod whole;

pub(crate) use sources::{find_repeat, sources};
