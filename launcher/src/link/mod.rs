//! Runs a link: takes over device LTO, lifts the stock linker's limits, and explains the device linker's errors.

mod errors;
mod extract;
pub(crate) mod inputs;
mod lto;
mod wrapper;

pub(crate) use errors::undefined_message;

use crate::command_line::CommandLine;
use crate::outputs::show;
use crate::session::{Session, exit_status};
use crate::stop::Stop;
use inputs::Input;
use kfarm_toolchain::{Finished, Invocation};
use lto::Lto;
use std::io::Write;
use std::path::Path;

async fn link(lto: &Lto<'_>) -> Result<Finished, Stop> {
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
        std::fs::write(&file, &target.image).map_err(Stop::environment("write a temporary file"))?;
        wrapper.args.insert(0, wrapper::joined("--override-image=openmp=", file));
    }
    // What is inside host bitcode cannot be counted.
    let count = |input: &Input| if input.is_bitcode { kfarm_ir::MAX_KERNEL_PIECES } else { input.images.len() };
    let would_lose = wrapper.args.iter().any(wrapper::saves_temps) && inputs.iter().any(|input| count(input) > 1);
    let finished =
        wrapper::run(session, &wrapper, inputs.iter().map(count).sum(), would_lose.then_some(Path::new("."))).await?;
    if let Some(program) = wrapper.value_of("-o").filter(|_| finished.status.success() && !linked.is_empty()) {
        lto::keep_report(session, program.as_ref(), linked).await;
    }
    Ok(finished)
}

/// `wrapper` is the driver's job for clang-linker-wrapper.
pub(crate) async fn run(session: &Session<'_>, command: &CommandLine, wrapper: &Invocation) -> Result<u8, Stop> {
    let inputs = &inputs::of_link(&wrapper.args);
    let finished = link(&Lto { session, command, wrapper, inputs }).await?;
    let _ = std::io::stdout().write_all(&finished.stdout);
    show(&finished.stderr);
    let status = exit_status(finished.status);
    if status != 0 {
        let (clang, output) = (wrapper.program.with_file_name("clang"), String::from_utf8_lossy(&finished.stderr));
        show(errors::explain(session, &clang, inputs, &output).await);
        let driver = command.stock.program.file_name().unwrap_or_default().display();
        show(format!("{driver}: error: linker command failed with exit code {status} (use -v to see invocation)\n"));
        // As the driver does, so that no build tool takes an old program for the new one.
        let _ = wrapper.value_of("-o").filter(|output| Path::new(output).is_file()).map(std::fs::remove_file);
    }
    Ok(status)
}
