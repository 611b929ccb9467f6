//! What a user asked of a batch, as `request.json` holds it.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub database: PathBuf,
    pub architectures: Vec<String>,
    pub write_outputs: bool,
    /// How many launchers run at once. By default that follows the slots.
    pub jobs: Option<usize>,
    /// The time, in RFC 3339. This field and the two counts are set when the batch is made.
    pub submitted: String,
    pub tasks: usize,
    pub duplicates: usize,
}
