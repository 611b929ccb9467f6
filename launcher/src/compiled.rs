//! What a compile or a hit gives for one source.

use crate::stats_delta::StatsDelta;
use kfarm_inputs::{Effects, InputSnapshot};
use kfarm_proto::Digest;

#[derive(Default)]
pub struct Compiled {
    pub object: Vec<u8>,
    pub(crate) split_debug: Option<Vec<u8>>,
    /// The depfile of each frontend pass.
    pub(crate) depfiles: Vec<Vec<u8>>,
    /// Other files that the tools wrote, such as that of `-fstack-usage`.
    pub(crate) effects: Effects,
    pub(crate) diagnostics: Vec<u8>,
    pub(crate) delta: StatsDelta,
    /// What the frontends read. A hit leaves this and the fields below empty.
    pub(crate) snapshot: Option<InputSnapshot>,
    /// The key of the object's `ObjectReport`.
    pub(crate) report: Option<Digest>,
    /// What had to be compiled, in words for `kfarm explain`.
    pub(crate) work: Vec<String>,
}
