//! Hands a command that kfarm could not finish to the stock compiler, or fails it in strict mode.

use crate::console::{Ending, report_error, show};
use crate::error::{CompileError, Fallback};
use crate::session::Session;
use crate::stats_delta::StatsDelta;

use kfarm_compiler::CommandLine;
use kfarm_inputs::Uncached;
use kfarm_process::{Finished, Limits};
use kfarm_telemetry::OrLog;
use tracing::debug;

const STAGE: &str = "the stock compiler";

/// Ends a command after an error, and returns its exit status.
pub(crate) async fn recover(
    session: &Session<'_>,
    command: &CommandLine,
    error: CompileError,
) -> u8 {
    let settings = session.settings;
    if settings.strict {
        return fail(session, error);
    }
    match error {
        // A batch that only fills the cache gains nothing by the stock compiler.
        CompileError::Fallback(reason)
        | CompileError::Unexplained {
            fallback: reason, ..
        } if !settings.writes_outputs() => {
            record(session, command, &reason);
            0
        }
        CompileError::Fallback(reason) => {
            record(session, command, &reason);
            // A linker's address space says little of its memory.
            let mut limits = settings.limits;
            if command.may_link() && !command.compiles_and_links() {
                limits.memory = u64::MAX;
            }
            match session.run_stock(STAGE, &command.stock, limits).await {
                Ok(status) => status,
                Err(error) => report_error(error, false),
            }
        }
        CompileError::Unexplained { errors, fallback } => {
            debug!("trying the stock compiler, since the split may be to blame: {fallback}");
            let finished = capture_stock(session, command)
                .await
                .or_log("the stock compiler did not finish");
            let Some(finished) = finished.filter(|finished| finished.status.success()) else {
                return fail(session, CompileError::Rejected(errors));
            };
            record(session, command, &fallback);
            show(finished.stderr);
            0
        }
        error => fail(session, error),
    }
}

/// Runs the user's command as it is, and collects what it prints.
pub(crate) async fn capture_stock(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Finished, CompileError> {
    session
        .capture(
            STAGE,
            &mut command.piped_with(&["-fno-crash-diagnostics"]).command(),
        )
        .await
}

/// Leaves a compile that cannot be cached to the stock compiler, which does not count as a
/// fallback.
pub(crate) async fn leave_uncached(
    session: &Session<'_>,
    command: &CommandLine,
    reason: &Uncached,
) -> Result<Ending, CompileError> {
    let settings = session.settings;
    if !settings.writes_outputs() {
        return Ok(Ending::Unchanged);
    }
    session.record(&StatsDelta::of_uncached(command, reason));
    if settings.url.is_none() || !command.is_compile() && !command.may_compile() {
        return Ok(Ending::Unchanged);
    }
    // With a farm, a build may start far more compiles than this machine has cores.
    debug!("the stock compiler takes a slot, since a farm is set");
    let limits = if command.may_compile() {
        settings.limits
    } else {
        Limits::NONE
    };
    session
        .run_stock("the compiler", &command.stock, limits)
        .await
        .map(Ending::Exit)
}

fn record(session: &Session<'_>, command: &CommandLine, reason: &Fallback) {
    debug!(
        diagnostics = reason.diagnostics,
        "falling back to the stock compiler: {reason}"
    );
    session.record(&StatsDelta::of_fallback(command, reason));
}

fn fail(session: &Session<'_>, error: CompileError) -> u8 {
    session.record(&StatsDelta::of_failure());
    report_error(error, session.settings.strict)
}
