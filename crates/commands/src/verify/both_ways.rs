//! Compiles one source with the stock compiler and with kfarm.

use super::compare::{Code, compare};
use super::report::{Check, Report};
use super::{bundled, device_link, linked};
use kfarm_compiler::{CommandLine, Plan, Unit, complaint};
use kfarm_ir::without_file_id;
use kfarm_launcher::compile::{frontends, offload};
use kfarm_launcher::device_backend::{self, Backend};
use kfarm_launcher::link::inspect::Link;
use kfarm_launcher::{CompileError, Executor, Session, planning};
use kfarm_process::Invocation;
use kfarm_proto::{KernelUsage, Output};
use kfarm_target::OffloadModel;
use kfarm_target::nvptx::ptx;
use kfarm_target::nvptx::ptxas::Ptxas;
use std::path::Path;

const OBJECT: &str = "stock.o";

pub(super) async fn check_command(
    session: &Session<'_>,
    command: Invocation,
) -> Result<Report, CompileError> {
    let command = CommandLine::new(command);
    let plan = planning::plan(session, &command).await?;
    if let Some(plan) = &plan
        && (command.may_link_hip() || plan.units().iter().any(|unit| unit.bundler.is_some()))
    {
        return bundled::check(session, &command, plan).await;
    }
    if let Some(plan) = &plan
        && comparable_unit(plan).is_none()
        && let Some(link) = Link::prepare(session, &command, plan).await?
        && let Some(report) = device_link::check(session, &link).await?
    {
        return Ok(report);
    }
    let Some((plan, unit)) = plan
        .as_ref()
        .and_then(|plan| Some((plan, comparable_unit(plan)?)))
    else {
        return Err(CompileError::refused(
            "there is nothing to compare in this command",
            "give it a linked program, or a command that compiles one source with offload code. \
             For AMD's GPUs and with -foffload-lto, the link generates the code, so give it that command",
        ));
    };
    let executor = Executor::for_units(session, plan.units())?;
    let (stock, (ours, linked)) = futures::try_join!(
        with_stock(session, plan, unit),
        executor.run(with_kfarm(&executor, unit))
    )?;
    Ok(Report(
        compare(&stock, &ours).into_iter().chain(linked).collect(),
    ))
}

/// The plan's only source, if that becomes machine code.
fn comparable_unit(plan: &Plan) -> Option<&Unit> {
    let [unit] = plan.offload_units() else {
        return None;
    };
    if unit.emits_bitcode || unit.devices.iter().any(|device| device.emits_bitcode) {
        return None;
    }
    Some(unit)
}

/// The driver's job, with the user's outputs moved into `folder`.
fn redirected(job: &Invocation, unit: &Unit, folder: &Path) -> Invocation {
    let mut job = job.clone();
    for position in 1..job.args.len() {
        let name = match job.args[position - 1].to_str() {
            Some("-o") if job.args[position] == unit.outputs.object.as_path() => OBJECT,
            Some("-dependency-file" | "-split-dwarf-output") => "other",
            _ => continue,
        };
        job.args[position] = folder.join(name).into();
    }
    job
}

fn add_object(code: &mut Code, object: &[u8]) -> Result<(), kfarm_image::Error> {
    let host = kfarm_image::symbols(object)?;
    // Whether an inline function is left in the object depends on where it was inlined.
    let lasts = |name: &&String| !host.weak.contains(name) || OffloadModel::names_a_kernel(name);
    for name in host.defined.iter().filter(lasts).chain(&host.undefined) {
        code.host_symbols.insert(without_file_id(name));
    }
    let images = kfarm_image::unpack(kfarm_image::embedded(object)?)?;
    images.iter().try_for_each(|image| code.add_image(image))
}

fn add_ptx(code: &mut Code, architecture: &str, text: &str) {
    for (kernel, kinds) in ptx::float_instructions(text) {
        code.rounding
            .insert(code.title(architecture, kernel), kinds);
    }
}

fn add_spills(code: &mut Code, architecture: &str, usage: KernelUsage) {
    if OffloadModel::is_kernel(&usage.name) {
        let kernel = code.kernel(architecture, &usage.name);
        kernel.spill_bytes = usage.spill_store_bytes + usage.spill_load_bytes;
    }
}

async fn with_stock(session: &Session<'_>, plan: &Plan, unit: &Unit) -> Result<Code, CompileError> {
    let folder = session.folder()?;
    let mut code = Code::default();
    for job in plan.jobs.iter().filter(|&job| Some(job) != plan.link()) {
        let job = redirected(job, unit, folder.path());
        let mut command = job.command();
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let assembles_for = job.value_of("--gpu-name").and_then(|name| name.to_str());
        command.args(assembles_for.map(|_| "-v"));
        let finished = session.capture("the stock compiler", &mut command).await?;
        if !finished.status.success() {
            let complaint = complaint::first(&finished.stderr_text());
            let cause = format!("the stock compiler fails: {complaint}");
            return Err(CompileError::refused(
                cause,
                "there is nothing to compare with",
            ));
        }
        if let Some(architecture) = assembles_for {
            for usage in Ptxas.usage(&(finished.stdout_text() + &finished.stderr_text())) {
                add_spills(&mut code, architecture, usage.into());
            }
        }
        if job.has("-S")
            && let (Some(cpu), Some(file)) = (job.value_of("-target-cpu"), job.value_of("-o"))
        {
            let text = fs_err::read_to_string(file)?;
            add_ptx(&mut code, &cpu.to_string_lossy(), &text);
        }
    }
    add_object(&mut code, &fs_err::read(folder.path().join(OBJECT))?)?;
    Ok(code)
}

/// Also returns the checks of the object as the linker sees it.
async fn with_kfarm(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<(Code, Vec<Check>), CompileError> {
    let made = offload::run(executor, unit).await?;
    let object = made.bytes(kfarm_launcher::step::OBJECT)?;
    let mut code = Code::default();
    add_object(&mut code, &object)?;
    let modules = frontends::device_modules(executor, unit).await?;
    for (device, text) in unit.devices.iter().zip(modules) {
        if device.assembler.is_none() {
            continue;
        }
        let backend = Backend::of_device(executor, unit, device).await?;
        let text = executor.store().put_blob(text.into()).await?;
        let compiled = device_backend::in_pieces(executor, &backend, text, 0, Output::Ptx).await?;
        for piece in compiled.pieces {
            for usage in piece.result.kernels {
                add_spills(&mut code, device.architecture(), usage);
            }
            let text = String::from_utf8_lossy(&piece.contents);
            add_ptx(&mut code, device.architecture(), &text);
        }
    }
    let linked = linked::check_object(executor.session, unit, &object).await?;
    Ok((code, linked))
}
