//! Builds HIP or CUDA code with the stock compiler and with kfarm, and compares the images in the two outputs.

use super::compare::compare;
use super::device_link::read;
use super::report::Report;
use kfarm_compiler::{CommandLine, Plan, complaint};
use kfarm_image::Models;
use kfarm_launcher::link::inputs;
use kfarm_launcher::{CompileError, Session};
use kfarm_target::BundleModel;
use std::path::Path;
use tokio::process::Command;

/// Both write to one path in turn, since the id of a unit holds it.
pub(super) async fn check(
    session: &Session<'_>,
    command: &CommandLine,
    plan: &Plan,
) -> Result<Report, CompileError> {
    let folder = session.folder()?;
    let output = folder.path().join("output");
    let mut ours = Command::new(std::env::current_exe()?);
    ours.envs(session.settings.for_another_launcher())
        .env(kfarm_settings::STRICT.name, "1")
        .arg(&command.stock.program)
        .args(&command.stock.args);
    let mut codes = Vec::new();
    for (name, mut build) in [
        ("the stock compiler", command.stock.command()),
        ("kfarm", ours),
    ] {
        build.arg("-o").arg(&output);
        if plan
            .units()
            .iter()
            .any(|unit| unit.outputs.depfile.is_some())
        {
            build.arg("-MF").arg(output.with_extension("d"));
        }
        let finished = session.capture(name, &mut build).await?;
        if !finished.status.success() {
            let cause = format!(
                "{name} fails: {}",
                complaint::first(&finished.stderr_text())
            );
            return Err(CompileError::refused(cause, "there is nothing to compare"));
        }
        let mut images = Vec::from_iter(
            inputs::read(&output, Models::All)?
                .into_iter()
                .flat_map(|input| input.images),
        );
        images.retain(kfarm_image::Image::is_elf);
        if images.is_empty() && codes.is_empty() {
            let cause = "the command makes no machine code for a GPU";
            return Err(CompileError::refused(
                cause,
                "with -fgpu-rdc, verify the link",
            ));
        }
        let tools = plan.jobs.first().map_or(Path::new(""), |job| &job.program);
        let mut code = read(session, tools, &images).await?;
        code.device_symbols
            .retain(|symbol| !symbol.contains(BundleModel::UNIT_MARK));
        codes.push(code);
    }
    Ok(Report(compare(&codes[0], &codes[1])))
}
