//! One compile of a batch. It ends as a launcher does, and also says what became of it.

use crate::command_line::CommandLine;
use crate::launch::Launch;
use crate::outputs::show;
use crate::program;
use crate::session::{FAILURE, Session, report};
use crate::settings::Settings;
use crate::stats::Stats;
use crate::error::CompileError;
use kfarm_proto::KernelReport;
use kfarm_toolchain::Invocation;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepReport {
    pub stats: Stats,
    /// Empty after a hit.
    pub kernels: Vec<KernelTime>,
}

/// The field names are those of a batch's JSON and of its journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelTime {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub architecture: String,
    /// What its piece took.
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

/// For a command that kfarm has nothing to do with. If only the cache is wanted, clang's driver may still reject it.
async fn leave_to_stock(session: &Session<'_>, command: &CommandLine) -> Result<u8, CompileError> {
    if session.settings.writes_outputs() {
        return session.run_stock("the compiler", &command.stock).await;
    }
    if which::which(&command.stock.program).is_err() {
        return Ok(report(format!("cannot find the compiler {}", command.stock.program.display()), None, 127));
    }
    if !program::may_be_clang(&command.stock.program) {
        return Ok(0);
    }
    let listed = session.capture("the compiler", &mut command.piped_with(&["-###"]).command()).await?;
    let listing = kfarm_toolchain::Listing::parse(&listed.stderr);
    show(&listing.diagnostics);
    Ok(if listing.has_error || !listed.status.success() { FAILURE } else { 0 })
}

/// Returns the exit status too. Diagnostics go to standard error.
pub fn run(settings: &Settings, command: Invocation) -> (u8, StepReport) {
    let command = match program::resolve(command.program, command.args) {
        Ok(stock) => CommandLine::new(stock),
        Err(name) => return (report(format!("there is no {} on PATH", name.display()), None, 127), Default::default()),
    };
    let ended = Session::run(settings, None, async |session| {
        let is_ours = command.may_offload() || command.may_compile();
        let work = async {
            match if is_ours { Launch { command: &command, session }.run().await } else { None } {
                None => Some(leave_to_stock(session, &command).await.unwrap_or_else(|error| error.report(false))),
                status => status,
            }
        };
        let status = crate::trace::command(session, &command, work).await.unwrap_or(FAILURE);
        let total = session.total.take();
        (status, StepReport { stats: total.stats, kernels: total.kernels.into_iter().map(Into::into).collect() })
    });
    ended.unwrap_or_else(|status| (status, StepReport::default()))
}
