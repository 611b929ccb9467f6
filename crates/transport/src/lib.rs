//! Connections, tokens and blob streams between the parts of a farm.
//!
//! This crate moves messages. It does not know what an action is for, or what to do when a farm is
//! down.
#![forbid(unsafe_code)]

mod address;
mod chunks;
mod connection;
mod dialer;
mod fault;
mod token;

pub use address::{Address, AddressError, Security};
pub use chunks::{chunks, read_blobs};
pub use connection::{
    BATCH_PRIORITY, Connection, MAX_MESSAGE_BYTES, PRIORITY_HEADER, TRACE_HEADER, USER_HEADER,
};
pub use dialer::{Dialer, FarmStore};
pub use fault::{Fault, root_cause};
pub use token::{Token, TokenError};
