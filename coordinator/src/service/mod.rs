//! The coordinator behind gRPC.

mod agents;
mod api;
mod blobs;
mod common_blobs;
mod connections;
mod farm;
mod server;
mod tokens;
mod traces;

pub use api::Service;
pub use server::Tls;
pub use tokens::{Role, Tokens, TokensError};
pub use traces::Traces;
