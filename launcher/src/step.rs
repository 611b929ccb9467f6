//! One compile of a batch. It ends as a launcher does, and also says what became of it.

use crate::console::{FAILURE, NOT_FOUND, report, report_error, show};
use crate::error::CompileError;
use crate::link::StockLink;
use crate::session::Session;
use crate::{launch, trace};
use kfarm_compiler::clang::Listing;
use kfarm_compiler::{CommandLine, Compiler, program};
use kfarm_process::Invocation;
use kfarm_proto::KernelReport;
use kfarm_settings::Settings;
use kfarm_telemetry::stats::Stats;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepReport {
    pub stats: Stats,
    /// The kernels that were compiled or reused one by one. A hit lists none.
    pub kernels: Vec<KernelTime>,
}

/// The field names are those of a batch's JSON and of its journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelTime {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub architecture: String,
    /// The time that the kernel's piece took.
    pub seconds: f64,
}

impl From<KernelReport> for KernelTime {
    fn from(kernel: KernelReport) -> Self {
        let name = kernel.usage.unwrap_or_default().name;
        let (function, line) = kfarm_ir::kernel_origin(&name).unwrap_or((name, 0));
        Self {
            function,
            file: kernel.file,
            line,
            architecture: kernel.architecture,
            seconds: kernel.millis as f64 / 1e3,
        }
    }
}

/// Runs the command, and returns its exit status with its report. Diagnostics go to standard error.
pub fn run(settings: &Settings, command: Invocation) -> (u8, StepReport) {
    let command = match program::resolve(command) {
        Ok(stock) => CommandLine::new(stock),
        Err(name) => {
            let status = report(
                format!("there is no {} on PATH", name.display()),
                None,
                NOT_FOUND,
            );
            return (status, StepReport::default());
        }
    };
    let ended = Session::run(settings, None, async |session| {
        let work = async { Some(compile(session, &command).await) };
        let status = trace::command(session, &command, work)
            .await
            .unwrap_or(FAILURE);
        let total = session.total.take();
        let kernels = total.kernels.into_iter().map(KernelTime::from).collect();
        (
            status,
            StepReport {
                stats: total.stats,
                kernels,
            },
        )
    });
    ended.unwrap_or_else(|status| (status, StepReport::default()))
}

async fn compile(session: &Session<'_>, command: &CommandLine) -> u8 {
    if Compiler::for_command(command).is_some()
        && let Some(status) = launch::run(session, command, StockLink::of(command)).await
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
