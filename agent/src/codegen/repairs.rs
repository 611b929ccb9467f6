//! Repairs a piece that failed, one limitation at a time, as the tools' messages call for.
//!
//! Repairs come after the optimiser, since the inliner is what adds `stacksave`, and since inline
//! assembly would be in its way. Only maths is also sent to libdevice before the optimiser, so that
//! those calls are inlined as any others are.

use super::backend::{Backend, Passes};

use kfarm_compiler::complaint;
use kfarm_ir::{BackendLimitation, Program, Repaired};
use kfarm_proto::{ActionResult, Failure, FailureKind};
use kfarm_telemetry::OrLog;
use tracing::debug;

/// Each round removes one limitation, or one level of a chain of aliases.
const MAX_ROUNDS: usize = 32;

pub(super) struct Attempt {
    /// The result of the repaired piece, or the failure that no repair fits, with its causes.
    pub ended: Result<ActionResult, Failure>,
    /// The IR that fails: after every repair if none helps, and else before the first.
    pub failing_ir: String,
}

pub(super) async fn retry(backend: &Backend<'_>, piece: &str, failure: Failure) -> Attempt {
    debug!(
        "looking for a repair, since {failure}: {}",
        complaint::first(&failure.diagnostics)
    );
    let optimised = if backend.options.as_it_is {
        Some(piece.to_owned())
    } else {
        backend
            .print(Passes::All)
            .await
            .or_log("no repair helps, since the optimiser fails")
    };
    let Some(mut failing_ir) = optimised else {
        let linked = backend
            .print(Passes::Libraries)
            .await
            .or_log("cannot print the linked piece");
        return Attempt {
            ended: Err(failure),
            failing_ir: linked.unwrap_or_default(),
        };
    };
    let ended = repair_in_rounds(backend, piece, failure, &mut failing_ir).await;
    Attempt { ended, failing_ir }
}

/// `failing_ir` is the optimised piece. If no repair helps, it becomes the IR that is left.
async fn repair_in_rounds(
    backend: &Backend<'_>,
    piece: &str,
    mut failure: Failure,
    failing_ir: &mut String,
) -> Result<ActionResult, Failure> {
    let mut text = failing_ir.clone();
    let mut done = Vec::new();
    let mut may_start_again = !backend.options.as_it_is;

    for _ in 0..MAX_ROUNDS {
        let program = Program::parse(&text).map_err(Failure::invalid)?;
        let suspects = BackendLimitation::suspects(&complaint::first(&failure.diagnostics));
        let Some((limitation, repaired)) = first_repair(backend, &program, suspects) else {
            debug!("no repair fits; the suspects were {suspects:?}");
            let causes = suspects
                .iter()
                .map(|&limitation| program.findings(limitation))
                .find(|found| !found.is_empty());
            failing_ir.clone_from(&text);
            return Err(Failure {
                causes: causes.unwrap_or_default(),
                ..failure
            });
        };
        debug!("trying the repair {}", limitation.code());

        text = repaired.text;
        if limitation == BackendLimitation::Math {
            // The new calls need libdevice. The first time, the piece starts again with them in it.
            let mut passes = Passes::None;
            if std::mem::take(&mut may_start_again)
                && let Some(original) =
                    Program::parse(piece).or_log("cannot repair before the optimiser")
                && let Some(early) = original.repair(limitation, backend.features())
            {
                done.clear();
                text = early.text;
                passes = Passes::All;
            }
            backend.load(&text).await?;
            text = backend.print(passes).await?;
        }
        done.extend(repaired.findings);

        backend.load(&text).await?;
        match backend.compile(Passes::None).await {
            Ok(result) => {
                return Ok(ActionResult {
                    repairs: done,
                    ..result
                });
            }
            Err(next) if next.kind() == FailureKind::Compiler => failure = next,
            Err(other) => return Err(other),
        }
    }
    Err(failure)
}

fn first_repair(
    backend: &Backend<'_>,
    program: &Program<'_>,
    suspects: &[BackendLimitation],
) -> Option<(BackendLimitation, Repaired)> {
    if backend.options.repair_rules == 0 {
        return None;
    }
    for &limitation in suspects {
        let lacks_library = limitation == BackendLimitation::Math
            && !backend
                .options
                .libraries
                .contains_key(kfarm_target::nvptx::LIBDEVICE.name());
        if !lacks_library && let Some(repaired) = program.repair(limitation, backend.features()) {
            return Some((limitation, repaired));
        }
    }
    None
}
