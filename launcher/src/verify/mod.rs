//! `kfarm verify`: compiles a command both ways and compares the results, so that a site can check its own compiler.
//! Given a linked program, it checks that no device code is missing.

mod compare;
mod linked;
mod report;

use crate::assemble::{restorer, result_of};
use crate::command_line::CommandLine;
use crate::executor::Executor;
use crate::session::Session;
use crate::settings::Settings;
use crate::error::CompileError;
use crate::unit::UnitCompile;
use compare::{Outputs, compare};
use kfarm_proto::{ModuleRequest, Output};
use kfarm_toolchain::{Invocation, Listing, Plan, Unit};
use report::{Check, Report};

/// Runs the driver's jobs, with their outputs in the scratch folder.
async fn stock(session: &Session<'_>, listing: &Listing, unit: &Unit) -> Result<Outputs, CompileError> {
    let folder = session.folder()?;
    let (mut ptx, object) = (Vec::new(), folder.path().join("stock.o"));
    for job in listing.jobs.iter().filter(|job| !job.is_named("clang-linker-wrapper")) {
        let mut job: Invocation = job.clone();
        for at in 1..job.args.len() {
            match job.args[at - 1].to_str() {
                Some("-o") if job.args[at] == unit.object => job.args[at] = object.clone().into(),
                Some("-dependency-file" | "-split-dwarf-output") => job.args[at] = folder.path().join("other").into(),
                _ => {}
            }
        }
        let finished =
            session.capture("the stock compiler", job.command().env("LLVM_DISABLE_SYMBOLIZATION", "1")).await?;
        if !finished.status.success() {
            let said = kfarm_toolchain::complaint::first(&String::from_utf8_lossy(&finished.stderr));
            return Err(CompileError::refused(format!("the stock compiler fails: {said}"), "there is nothing to compare with"));
        }
        if let Some((cpu, file)) = job.value_of("-target-cpu").zip(job.value_of("-o")).filter(|_| job.has("-S")) {
            ptx.push((
                cpu.display().to_string(),
                std::fs::read_to_string(file).map_err(CompileError::environment("read stock's PTX"))?,
            ));
        }
    }
    Outputs::of(&std::fs::read(object).map_err(CompileError::environment("read stock's object"))?, &ptx)
        .map_err(CompileError::unreadable)
}

/// With the checks of the object as the linker sees it.
async fn ours(compile: &UnitCompile<'_>) -> Result<(Outputs, Vec<Check>), CompileError> {
    let (object, store) = (compile.compile().await?.object, compile.executor.store());
    let mut ptx = Vec::new();
    for (device, module) in
        compile.unit.devices.iter().zip(compile.device_modules().await?).filter(|(device, _)| device.ptxas.is_some())
    {
        let request = compile.request(device, &store.put_blob(module.into()).await?, 0).await?;
        for piece in
            compile.executor.compile_module(&ModuleRequest { output: Output::Ptx.into(), ..request }).await??.pieces
        {
            let text = store.blob(result_of(piece.outcome.as_ref())?.output.as_ref()).await?;
            ptx.push((device.architecture().to_owned(), restorer(&piece)(&String::from_utf8_lossy(&text))));
        }
    }
    let linked = linked::check_object(compile.session, compile.unit, &object).await?;
    Ok((Outputs::of(&object, &ptx).map_err(CompileError::unreadable)?, linked))
}

async fn check_command(session: &Session<'_>, command: Invocation) -> Result<Report, CompileError> {
    let hint = "give it a linked program, or a command that compiles one source with offload code and without LTO";
    let refused = || CompileError::refused("there is nothing to compare in this command", hint);
    let listing = CommandLine::new(command).list(session).await?.ok_or_else(refused)?;
    let plan = Plan::new(&listing.jobs)?.ok_or_else(refused)?;
    let is_machine_code = |unit: &&Unit| !unit.emits_bitcode && unit.devices.iter().all(|device| !device.emits_bitcode);
    let unit = plan.units.first().filter(is_machine_code).filter(|_| plan.units.len() == 1).ok_or_else(refused)?;
    let executor = &Executor::for_units(session, &plan.units)?;
    let compile = UnitCompile { unit, executor, session };
    let (theirs, (ours, linked)) =
        futures::try_join!(stock(session, &listing, unit), session.on_farm(executor, ours(&compile)))?;
    let mut report = compare(&theirs, &ours);
    report.0.extend(linked);
    Ok(report)
}

/// A command of one word is a linked program to check. Of a compiler's command, no output is written.
///
/// Returns the exit status, and gives the report to `print`.
pub fn run(settings: &Settings, command: Invocation, print: impl FnOnce(&str)) -> u8 {
    Session::command(settings, async |session| {
        let report = match command.args.is_empty() {
            true => linked::check_file(&command.program)?,
            false => check_command(session, command).await?,
        };
        print(&report.to_string());
        Ok(u8::from(!report.passes()))
    })
}
