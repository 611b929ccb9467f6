//! Turns IR into bitcode and back, with the user's own LLVM.

use super::refusal::{refuse, run_checked};
use super::targets::LtoTarget;
use crate::error::CompileError;
use crate::link::job::LinkJob;
use crate::session::Session;
use std::path::Path;
use tokio::process::Command;

/// Turns a file of IR into text or bitcode, as `action` says.
async fn convert(
    session: &Session<'_>,
    clang: &Path,
    target: &LtoTarget,
    action: &str,
    file: &Path,
) -> Result<Vec<u8>, CompileError> {
    let mut command = Command::new(clang);
    command.args(["-cc1", "-triple", &target.triple, "-w", action]);
    command.args([
        "-disable-llvm-passes",
        "-disable-llvm-verifier",
        "-disable-free",
    ]);
    command.args(["-o", "-", "-x", "ir"]).arg(file);
    run_checked(session, "LLVM's reader", &mut command).await
}

/// `kfarm_ir::anchor` as the target's bitcode.
pub(super) async fn anchor(job: &LinkJob<'_>, target: &LtoTarget) -> Result<Vec<u8>, CompileError> {
    let text = job.session.file("anchor.ll", kfarm_ir::anchor())?;
    convert(job.session, &job.clang(), target, "-emit-llvm-bc", &text).await
}

pub(super) async fn print(
    session: &Session<'_>,
    clang: &Path,
    target: &LtoTarget,
    bitcode: &Path,
) -> Result<String, CompileError> {
    let text = convert(session, clang, target, "-emit-llvm", bitcode).await?;
    Ok(kfarm_ir::without_offload_table(
        &kfarm_ir::name_numbered_types(&String::from_utf8_lossy(&text)),
    ))
}

/// Reads the bitcode that was joined with the anchor, as a module to split.
pub(super) async fn read_joined(
    job: &LinkJob<'_>,
    target: &LtoTarget,
    bitcode: &Path,
) -> Result<String, CompileError> {
    let text = print(job.session, &job.clang(), target, bitcode).await?;
    let closed = kfarm_ir::close(&text).map_err(CompileError::unreadable)?;
    closed.ok_or_else(|| refuse("the linked module lacks the runtime's settings"))
}
