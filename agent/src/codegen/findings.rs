//! Turns what the IR crate finds in a piece into messages.

use kfarm_proto::Finding;

pub(super) fn to_messages(findings: Vec<kfarm_ir::Finding>) -> Vec<Finding> {
    findings
        .into_iter()
        .map(|finding| Finding {
            code: finding.limitation.code().to_owned(),
            detail: finding.detail,
            kernels: finding.kernels,
        })
        .collect()
}
