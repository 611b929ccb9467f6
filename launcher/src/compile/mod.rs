//! The stages of a compile. `sources.rs` serves a command, and `offload.rs` calls the stages in
//! order.

mod bitcode;
mod bundle;
mod by_bitcode;
mod database;
mod destination;
mod device_side;
mod finisher;
pub mod frontends;
mod header;
mod header_choice;
mod header_times;
mod host_backend;
mod host_pieces;
mod identity;
mod messages;
pub mod offload;
mod plain;
mod sources;

pub(crate) use destination::Destination;
pub(crate) use identity::identify;
pub(crate) use sources::{find, sources};
