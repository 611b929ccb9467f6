//! What the handlers of all gRPC services share.

use super::common_blobs::CommonBlobs;
use super::tokens::Tokens;
use super::traces::Traces;
use crate::Coordinator;
use kfarm_cache::DiskCache;
use std::sync::Arc;

pub struct Service {
    pub coordinator: Arc<Coordinator>,
    /// The cache behind the coordinator's store.
    pub cache: DiskCache,
    pub tokens: Tokens,
    pub max_blob_bytes: u64,
    pub traces: Traces,
}

#[derive(Clone)]
pub(super) struct Api {
    pub service: Arc<Service>,
    pub common: Arc<CommonBlobs>,
}
