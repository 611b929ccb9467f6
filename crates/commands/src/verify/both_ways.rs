//! Compiles one source with the stock compiler and with kfarm.

use super::compare::{Outputs, compare};
use super::report::{Check, Report};
use super::{device_link, linked};
use kfarm_compiler::{CommandLine, Plan, Unit, complaint};
use kfarm_launcher::compile::{frontends, offload};
use kfarm_launcher::device_backend::{self, Backend, Module};
use kfarm_launcher::link::inspect::Link;
use kfarm_launcher::{CompileError, Executor, Session, planning};
use kfarm_process::Invocation;
use kfarm_proto::Output;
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
    let mut report = compare(&stock, &ours);
    report.0.extend(linked);
    Ok(report)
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

async fn with_stock(
    session: &Session<'_>,
    plan: &Plan,
    unit: &Unit,
) -> Result<Outputs, CompileError> {
    let folder = session.folder()?;
    let mut ptx = Vec::new();
    let mut reports = Vec::new();
    for job in plan.jobs.iter().filter(|&job| Some(job) != plan.link()) {
        let job = redirected(job, unit, folder.path());
        let mut command = job.command();
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let assembles_for = job
            .value_of("--gpu-name")
            .map(|name| name.display().to_string());
        command.args(assembles_for.as_ref().map(|_| "-v"));
        let finished = session.capture("the stock compiler", &mut command).await?;
        if !finished.status.success() {
            return Err(CompileError::refused(
                format!(
                    "the stock compiler fails: {}",
                    complaint::first(&finished.stderr_text())
                ),
                "there is nothing to compare with",
            ));
        }
        reports.extend(
            assembles_for.map(|name| (name, finished.stdout_text() + &finished.stderr_text())),
        );
        if job.has("-S")
            && let (Some(cpu), Some(file)) = (job.value_of("-target-cpu"), job.value_of("-o"))
        {
            let text = fs_err::read_to_string(file).map_err(CompileError::temporary_file)?;
            ptx.push((cpu.display().to_string(), text));
        }
    }
    let object = fs_err::read(folder.path().join(OBJECT)).map_err(CompileError::temporary_file)?;
    let mut outputs = Outputs::of(&object, &ptx)?;
    for (architecture, report) in &reports {
        for usage in Ptxas.usage(report) {
            outputs.add_load(
                architecture,
                &usage.kernel,
                usage.registers,
                usage.spill_store_bytes + usage.spill_load_bytes,
            );
        }
    }
    Ok(outputs)
}

/// Also returns the checks of the object as the linker sees it.
async fn with_kfarm(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<(Outputs, Vec<Check>), CompileError> {
    let object = offload::run(executor, unit)
        .await?
        .bytes(kfarm_launcher::step::OBJECT)
        .map_err(CompileError::temporary_file)?;
    let mut ptx = Vec::new();
    let mut usages = Vec::new();
    for (device, text) in unit
        .devices
        .iter()
        .zip(frontends::device_modules(executor, unit).await?)
    {
        if device.assembler.is_none() {
            continue;
        }
        let backend = Backend::of_device(executor, unit, device).await?;
        let module = Module::Split {
            text: executor.store().put_blob(text.into()).await?,
            unit: 0,
        };
        for piece in device_backend::run(executor, &backend, module, Output::Ptx)
            .await?
            .pieces
        {
            usages.extend(
                piece
                    .result
                    .kernels
                    .into_iter()
                    .map(|usage| (device.architecture(), usage)),
            );
            ptx.push((
                device.architecture().to_owned(),
                String::from_utf8_lossy(&piece.contents).into_owned(),
            ));
        }
    }
    let linked = linked::check_object(executor.session, unit, &object).await?;
    let mut outputs = Outputs::of(&object, &ptx)?;
    for (architecture, usage) in usages {
        outputs.add_load(
            architecture,
            &usage.name,
            usage.registers,
            usage.spill_store_bytes + usage.spill_load_bytes,
        );
    }
    Ok((outputs, linked))
}
