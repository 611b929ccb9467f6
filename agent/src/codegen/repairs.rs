//! Repairs a piece that failed, one construct at a time, as the tools' messages call for.
//!
//! Repairs come after the optimiser, since the inliner is what adds `stacksave`, and since inline assembly would be
//! in its way. Only maths is also sent to libdevice before it, so that those calls are inlined as any others are.

use super::backend::{Backend, Passes};
use super::describe;
use kfarm_ir::{BackendLimitation, Program, Repaired};
use kfarm_proto::{ActionResult, Failure, FailureKind, Finding};
use kfarm_toolchain::complaint;

/// Each round removes a construct, or one level of a chain of aliases.
const MAX_ROUNDS: usize = 32;

fn parse(text: &str) -> Result<Program<'_>, Failure> {
    Program::parse(text).map_err(Failure::invalid)
}

/// The result of the repaired piece, or the failure that no repair fits, with its causes. `failing` gets the
/// IR for `OUTPUT_FAILING_IR`.
pub(super) async fn retry(
    backend: &Backend<'_>,
    piece: &str,
    mut failure: Failure,
    failing: &mut String,
) -> Result<ActionResult, Failure> {
    let options = backend.options;
    let Ok(mut text) = (if options.as_it_is { Ok(piece.to_owned()) } else { backend.print(Passes::All).await }) else {
        // The optimiser is what fails.
        *failing = backend.print(Passes::Libraries).await.unwrap_or_default();
        return Err(failure);
    };
    failing.clone_from(&text);
    let mut done: Vec<Finding> = Vec::new();
    let mut may_start_again = !options.as_it_is;
    for _ in 0..MAX_ROUNDS {
        let program = parse(&text)?;
        let suspects = BackendLimitation::suspects(&complaint::first(&failure.diagnostics));
        let may_repair = |limitation: &&BackendLimitation| {
            options.repair_rules > 0 && (**limitation != BackendLimitation::Math || options.libdevice.is_some())
        };
        let repair = |&limitation: &BackendLimitation| Some((limitation, program.repair(limitation, backend.target())?));
        let Some((limitation, mut repaired)) = suspects.iter().filter(may_repair).find_map(repair) else {
            let causes = suspects.iter().map(|&limitation| program.findings(limitation)).find(|found| !found.is_empty());
            failing.clone_from(&text);
            return Err(Failure { causes: describe(causes.unwrap_or_default()).collect(), ..failure });
        };
        if limitation == BackendLimitation::Math {
            let early =
                std::mem::take(&mut may_start_again).then(|| parse(piece).ok()?.repair(limitation, backend.target()));
            let (passes, Repaired { text, .. }) = match early.flatten() {
                Some(early) => {
                    done.clear();
                    (Passes::All, early)
                }
                None => (Passes::None, Repaired { text: repaired.text, findings: Vec::new() }),
            };
            backend.assemble(&text).await?;
            repaired.text = backend.print(passes).await?;
        }
        done.extend(describe(repaired.findings));
        text = repaired.text;
        backend.assemble(&text).await?;
        match backend.compile(Passes::None).await {
            Ok(result) => return Ok(ActionResult { repairs: done, ..result }),
            Err(next) if next.kind() == FailureKind::Compiler => failure = next,
            Err(other) => return Err(other),
        }
    }
    Err(failure)
}
