//! One compile of a batch. It ends as a launcher does, and also says what became of it.

pub use crate::batch_report::{KernelTime, StepReport};
use crate::console::{Ending, FAILURE, NOT_FOUND, report, report_error, show};
use crate::error::CompileError;
use crate::link::StockLink;
use crate::session::Session;
use crate::wrapper::BATCH_REPORT;
use crate::{launch, trace};
use kfarm_compiler::clang::Listing;
use kfarm_compiler::{CommandLine, program};
use kfarm_process::Invocation;

use kfarm_settings::Settings;

/// Runs the command, and returns its exit status with its report. Diagnostics go to standard error.
pub fn run(settings: &Settings, command: Invocation) -> (u8, StepReport) {
    let command = match launch::resolve(command) {
        Ok(command) => command,
        Err(status) => return (status, StepReport::default()),
    };
    let ended = Session::run(settings, None, async |session| {
        let work = async { Ending::Exit(compile(session, &command).await) };
        let Ending::Exit(status) = trace::command(session, &command, work).await else {
            return (FAILURE, StepReport::default());
        };
        let mut report = StepReport::of(session);
        if session.has_handed_over.get()
            && let Ok(folder) = session.scratch()
        {
            report.add_from(&folder.join(BATCH_REPORT));
        }
        (status, report)
    });
    ended.unwrap_or_else(|status| (status, StepReport::default()))
}

async fn compile(session: &Session<'_>, command: &CommandLine) -> u8 {
    if command.may_have_work()
        && let Ending::Exit(status) = launch::run(session, command, StockLink::of(command)).await
    {
        return status;
    }
    leave_to_stock(session, command)
        .await
        .unwrap_or_else(|error| report_error(error, false))
}

/// Runs a command that kfarm has nothing to do with. If the batch only fills the cache, the command
/// does not run, but clang's driver may still reject it.
async fn leave_to_stock(session: &Session<'_>, command: &CommandLine) -> Result<u8, CompileError> {
    let compiler = &command.stock.program;
    if session.settings.writes_outputs() {
        return session
            .run_stock("the compiler", &command.stock, session.settings.limits)
            .await;
    }
    if which::which(compiler).is_err() {
        return Ok(report(
            format!("cannot find the compiler {}", compiler.display()),
            None,
            NOT_FOUND,
        ));
    }
    if !program::may_be_clang(compiler) {
        return Ok(0);
    }
    let listed = session
        .capture("the compiler", &mut command.piped_with(&["-###"]).command())
        .await?;
    let listing = Listing::parse(&listed.stderr);
    show(&listing.diagnostics);
    Ok(if listing.has_error || !listed.status.success() {
        FAILURE
    } else {
        0
    })
}
