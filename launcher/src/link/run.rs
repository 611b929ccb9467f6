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
    let job = LinkJob::read(session, command, job);
    if job.arguments.reads_its_output() {
        debug!("leaving the link to the stock driver, since no shortcut could be tried twice");
        return Ok(Ending::Unchanged);
    }
    let unfinished = Unfinished::new(job.arguments.output());
    let ended = link(&job).await;
    match ended {
        Ok(0) => unfinished.keep(),
        _ => outputs::remove(job.arguments.output()),
    }
    ended.map(Ending::Exit)
}

async fn link(job: &LinkJob<'_>) -> Result<u8, CompileError> {
    let lto_code = match lto::run(job).await {
        Ok(code) => code,
        Err(WorkError::Other(error)) => return Err(error),
        Err(WorkError::Own(failed)) => {
            return Ok(report_failure(job, &failed.linker, failed.undefined).await);
        }
    };
    let finished = shortcuts::link(job, lto_code.as_ref().map(|code| &code.host_link)).await?;
    if !finished.status.success() {
        return Ok(report_failure(job, &finished, BTreeSet::new()).await);
    }
    print_output(&finished);
    if let Some(code) = lto_code {
        lto::keep_report(job, code).await;
    }

    let guard = Guard {
        session: job.session,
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
    show_output(&kfarm_process::Spool::of(linker.stdout.clone()));
    show(&linker.stderr);
}

/// Prints the linker's errors with their source lines, and returns the exit status.
async fn report_failure(job: &LinkJob<'_>, linker: &Finished, undefined: BTreeSet<String>) -> u8 {
    print_output(linker);
    show(errors::explain(job, &linker.stderr_text(), undefined).await);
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
