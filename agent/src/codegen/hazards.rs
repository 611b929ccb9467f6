//! Finds what the backend has compiled wrongly without a word.

use super::backend::{Backend, Passes};

use kfarm_ir::{BackendLimitation, Program};
use kfarm_proto::{Failure, Finding};
use kfarm_target::nvptx::ptx;

fn may_have_hazard(piece: &str) -> bool {
    let Ok(program) = Program::parse(piece) else {
        return false;
    };
    BackendLimitation::HAZARDS
        .iter()
        .any(|&hazard| !program.sites(hazard).is_empty())
}

/// Call this once the piece is compiled. `repairs` are those that it needed.
pub(super) async fn find(
    backend: &Backend<'_>,
    piece: &str,
    repairs: &[Finding],
) -> Result<Vec<Finding>, Failure> {
    if !backend.target.has_repairs || !may_have_hazard(piece) {
        return Ok(Vec::new());
    }

    // The optimiser settles orderings that are arguments, and drops dead code. The runtime's
    // atomics are not the user's, so it is left out.
    let mut text = piece.to_owned();
    if !backend.options.as_it_is {
        backend.load(piece).await?;
        text = backend.print(Passes::WithoutRuntime).await?;
    }
    if repairs
        .iter()
        .any(|repair| repair.code == BackendLimitation::Stack.code())
        && let Some(repaired) = Program::parse(&text)
            .map_err(Failure::invalid)?
            .repair(BackendLimitation::Stack, backend.features())
    {
        text = repaired.text;
    }

    let program = Program::parse(&text).map_err(Failure::invalid)?;
    let mut found = program.findings(BackendLimitation::DroppedOrdering);
    // Each version of LLVM keeps more orderings, so the PTX decides.
    let assembly = backend.assembly()?;
    found.retain(|finding| {
        ptx::has_unordered_atomic(&assembly, finding.detail.contains("compare-and-swap"))
    });
    found.extend(program.findings(BackendLimitation::ReusedAlloca));
    Ok(found)
}
