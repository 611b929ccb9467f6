//! Leaves a device LTO to the stock linker, and says why.

use crate::error::CompileError;
use crate::session::Session;
use kfarm_compiler::complaint;
use kfarm_process::Finished;
use tokio::process::Command;

pub(super) fn refuse(cause: impl std::fmt::Display) -> CompileError {
    CompileError::fallback(
        "lto",
        format!("kfarm cannot take over this device LTO: {cause}"),
    )
}

pub(super) fn of_failed(stage: &str, finished: &Finished) -> CompileError {
    refuse(format!(
        "{stage} failed: {}",
        complaint::first(&finished.stderr_text())
    ))
}

/// Runs a tool that must succeed, and returns its standard output.
pub(super) async fn run_checked(
    session: &Session<'_>,
    stage: &str,
    command: &mut Command,
) -> Result<Vec<u8>, CompileError> {
    let finished = session.capture(stage, command).await?;
    if !finished.status.success() {
        return Err(of_failed(stage, &finished));
    }
    Ok(finished.stdout)
}
