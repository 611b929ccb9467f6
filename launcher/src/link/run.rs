//! The way of a link from the driver's job to a checked program.

use super::guard::Guard;
use super::job::LinkJob;
use super::{errors, lto, shortcuts};
use crate::console::{Ending, FAILURE, show, show_output};
use crate::error::{CompileError, WorkError};
use crate::outputs::{self, Unfinished};
use crate::session::Session;
use kfarm_compiler::CommandLine;
use kfarm_process::{Finished, Invocation, exit_status};
use std::collections::BTreeSet;
use tracing::debug;

/// As with the stock driver, a link that fails leaves no output.
pub(crate) async fn run(
    session: &Session<'_>,
    command: &CommandLine,
    job: &Invocation,
) -> Result<Ending, CompileError> {
    let job = LinkJob::read(command, job);
    if job.arguments.reads_its_output() {
        debug!("leaving the link to the stock driver, since no shortcut could be tried twice");
        return Ok(Ending::Unchanged);
    }
    let unfinished = Unfinished::new(job.arguments.output());
    let ended = link(session, &job).await;
    match ended {
        Ok(0) => unfinished.keep(),
        _ => outputs::remove(job.arguments.output()),
    }
    ended.map(Ending::Exit)
}

async fn link(session: &Session<'_>, job: &LinkJob<'_>) -> Result<u8, CompileError> {
    let lto_code = match lto::run(session, job).await {
        Ok(code) => code,
        Err(WorkError::Other(error)) => return Err(error),
        Err(WorkError::Own(failed)) => {
            return Ok(report_failure(session, job, &failed.linker, failed.undefined).await);
        }
    };
    let finished = match &lto_code {
        Some(code) => shortcuts::link_host(session, job, &code.host_link).await?,
        None => shortcuts::link(session, job).await?,
    };
    if !finished.status.success() {
        return Ok(report_failure(session, job, &finished, BTreeSet::new()).await);
    }
    print_output(&finished);
    if let Some(code) = lto_code {
        lto::keep_report(session, job, code).await;
    }

    let guard = Guard {
        session,
        command: job.command,
        linker: &job.wrapper.program,
        inputs: &job.inputs,
        has_unseen_objects: false,
    };
    Ok(if guard.passes(job.arguments.output()).await {
        0
    } else {
        FAILURE
    })
}

fn print_output(linker: &Finished) {
    show_output(&kfarm_process::Spool::of(&linker.stdout));
    show(&linker.stderr);
}

/// Prints the linker's errors with their source lines, and returns the exit status.
async fn report_failure(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    linker: &Finished,
    undefined: BTreeSet<String>,
) -> u8 {
    print_output(linker);
    show(errors::explain(session, job, &linker.stderr_text(), undefined).await);
    let status = exit_status(linker.status);
    let driver = job
        .command
        .stock
        .program
        .file_name()
        .unwrap_or_default()
        .display();
    show(format!(
        "{driver}: error: linker command failed with exit code {status} (use -v to see invocation)\n"
    ));
    status
}
