//! Finds what the backend has compiled wrongly without a word.

use super::backend::{Backend, Passes};
use super::describe;
use kfarm_ir::{BackendLimitation, Program};
use kfarm_proto::{Failure, Finding};
use kfarm_toolchain::ptx;

pub(super) async fn find(
    backend: &Backend<'_>,
    piece: &str,
    ptx: &str,
    repairs: &[Finding],
) -> Result<Vec<Finding>, Failure> {
    let has_any = |program: Program| BackendLimitation::HAZARDS.iter().any(|&hazard| !program.sites(hazard).is_empty());
    if !backend.is_for_gpu() || !Program::parse(piece).is_ok_and(has_any) {
        return Ok(Vec::new());
    }
    // The optimiser settles orderings that are arguments, and drops dead code. The runtime's atomics are not the user's.
    let mut text = piece.to_owned();
    if !backend.options.as_it_is {
        backend.assemble(piece).await?;
        text = backend.print(Passes::WithoutRuntime).await?;
    }
    if repairs.iter().any(|repair| repair.code == BackendLimitation::Stack.code())
        && let Some(repaired) =
            Program::parse(&text).map_err(Failure::invalid)?.repair(BackendLimitation::Stack, backend.target())
    {
        text = repaired.text;
    }
    let program = Program::parse(&text).map_err(Failure::invalid)?;
    let mut found = program.findings(BackendLimitation::DroppedOrdering);
    // Each version of LLVM keeps more orderings, so the PTX decides.
    found.retain(|finding| ptx::has_unordered_atomic(ptx, finding.detail.contains("compare-and-swap")));
    found.extend(program.findings(BackendLimitation::ReusedAlloca));
    Ok(describe(found).collect())
}
