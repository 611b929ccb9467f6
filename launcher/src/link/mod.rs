//! Runs a link: takes over device LTO, lifts the stock linker's limits, explains the device linker's errors, and checks
//! that the program has all its device code.

mod arguments;
mod errors;
mod extract;
pub(crate) mod guard;
pub(crate) mod inputs;
mod lto;
mod response_files;
mod stock;
mod wrapper;

pub(crate) use errors::undefined_message;
pub(crate) use stock::StockLink;

use crate::command_line::CommandLine;
use crate::outputs::show;
use crate::session::{FAILURE, Session, exit_status};
use crate::error::CompileError;
use arguments::Arguments;
use guard::Guard;
use inputs::Input;
use kfarm_toolchain::{Finished, Invocation};
use lto::Lto;
use std::io::Write;
use std::path::Path;

async fn link(lto: &Lto<'_>) -> Result<Finished, CompileError> {
    let Lto { session, inputs, .. } = lto;
    let (mut wrapper, targets, folder) = (lto.wrapper.clone(), lto.targets(), session.folder()?);
    let mut linked = Vec::new();
    if !targets.is_empty() {
        linked = match lto.run(&targets).await? {
            Ok(linked) => linked,
            Err(failed) => return Ok(failed),
        };
    }
    for (number, target) in linked.iter().enumerate() {
        let file = folder.path().join(format!("{number}.img"));
        std::fs::write(&file, &target.image).map_err(CompileError::environment("write a temporary file"))?;
        wrapper.args.insert(0, wrapper::joined("--override-image=openmp=", file));
    }
    // What is inside host bitcode cannot be counted.
    let count = |input: &Input| if input.is_bitcode { kfarm_ir::MAX_KERNEL_PIECES } else { input.images.len() };
    let would_lose = wrapper.args.iter().any(wrapper::saves_temps) && inputs.iter().any(|input| count(input) > 1);
    let finished =
        wrapper::run(session, &wrapper, inputs.iter().map(count).sum(), would_lose.then_some(Path::new("."))).await?;
    if finished.status.success() && !linked.is_empty() {
        lto::keep_report(session, lto.arguments.output(), linked).await;
    }
    Ok(finished)
}

/// The driver's job for clang-linker-wrapper, with the words of its response files in place.
pub(crate) struct LinkJob {
    wrapper: Invocation,
    arguments: Arguments,
}

impl LinkJob {
    pub fn new(job: &Invocation) -> Self {
        let args = response_files::expand(&job.args);
        Self { arguments: Arguments::of_linker(&args), wrapper: Invocation { program: job.program.clone(), args } }
    }

    /// Returns the exit status.
    pub async fn run(&self, session: &Session<'_>, command: &CommandLine) -> Result<u8, CompileError> {
        let Self { wrapper, arguments } = self;
        let inputs = &inputs::of_link(arguments);
        let finished = link(&Lto { session, command, wrapper, arguments, inputs }).await?;
        let _ = std::io::stdout().write_all(&finished.stdout);
        show(&finished.stderr);
        let status = exit_status(finished.status);
        if status == 0 {
            let guard = Guard { session, command, linker: &wrapper.program, inputs, has_unseen_objects: false };
            return Ok(if guard.passes(arguments.output()).await { 0 } else { FAILURE });
        }
        let (clang, output) = (wrapper.program.with_file_name("clang"), String::from_utf8_lossy(&finished.stderr));
        show(errors::explain(session, &clang, inputs, &output).await);
        let driver = command.stock.program.file_name().unwrap_or_default().display();
        show(format!("{driver}: error: linker command failed with exit code {status} (use -v to see invocation)\n"));
        Ok(status)
    }

    /// For a link that has failed in any way.
    pub fn remove_output(&self) {
        remove_output(self.arguments.output());
    }
}

/// As the driver does, so that no build tool takes an old or a faulty program for the new one.
fn remove_output(output: &Path) {
    if output.is_file() {
        let _ = std::fs::remove_file(output);
    }
}
