//! Writes the entries that `-MJ` asks for. Only clang's driver knows them, so it runs without its
//! jobs.

use crate::error::CompileError;
use crate::session::Session;
use bstr::ByteSlice;
use kfarm_compiler::CommandLine;
use kfarm_process::exit_failure;
use std::path::Path;

const STAGE: &str = "the compiler driver";
const WITHOUT_JOBS: &str = "-fdriver-only";

pub(super) async fn write(
    session: &Session<'_>,
    command: &CommandLine,
    database: &Path,
) -> Result<(), CompileError> {
    let mut driver = command.stock.clone();
    driver.args.insert(0, WITHOUT_JOBS.into());
    let finished = session.capture(STAGE, &mut driver.command()).await?;
    if !finished.status.success() {
        return Err(exit_failure(STAGE, finished.status, finished.stderr_text()).into());
    }
    let entries = fs_err::read(database)?.replace(format!(", \"{WITHOUT_JOBS}\""), "");
    Ok(fs_err::write(database, entries)?)
}
