//! The way of a source with offload code to its object.

use super::device_side::{self, DeviceSide};
use super::frontends::{self, Modules};
use super::header::{self, Header};
use super::header_choice::Choice;
use super::host_backend;
use super::host_pieces::HostCode;
use super::{bundle, header_times, messages};
use crate::error::{CompileError, MISSING_BLOB};
use crate::executor::Executor;
use crate::stats_delta::StatsDelta;
use crate::step::{DEPFILE, MESSAGES, Made, OBJECT, SPLIT_DEBUG, working_folders};
use crate::{object_report, spans};
use kfarm_compiler::{Unit, depfile};
use kfarm_frontend::Source;
use kfarm_image::Image;

use kfarm_inputs::Observation;
use kfarm_process::Spool;
use kfarm_proto::{FrontendsResult, ObjectReport};
use kfarm_watch::Watch;
use tracing::debug;

/// Compiles the source, without a look into the source manifest.
pub async fn run(executor: &Executor<'_>, unit: &Unit) -> Result<Made, CompileError> {
    if let Some((modules, saved)) = frontends::on_farm(executor, unit).await? {
        match modules_to_object(executor, unit, modules, None).await {
            Err(CompileError::Fallback(reason)) if reason.code == MISSING_BLOB => {
                debug!(
                    "running the frontends here, since the farm has lost their modules: {reason}"
                );
            }
            Ok(mut made) => {
                match (&mut made.delta, saved) {
                    (Some(delta), Some(saved)) if delta.has_compiled() => {
                        delta.stats.time_saved_seconds += saved.as_secs_f64()
                    }
                    (Some(delta), Some(saved)) => delta.count_as_farm_hit(saved),
                    _ => {}
                }
                return Ok(made);
            }
            failed => return failed,
        }
    }
    let mut choice = Choice::new(executor, unit).await;
    let header = match &mut choice {
        Some(choice) => choice.header(executor, unit).await?,
        None => header::of_the_build(executor, unit).await?,
    };
    let Some(header) = header else {
        return here(executor, unit, None, choice.as_ref()).await;
    };
    if header
        .precompiled
        .ignores_guards(&Source::of_unit(unit).passes)
    {
        debug!("using a precompiled header");
        match here(executor, unit, Some(header), choice.as_ref()).await {
            Err(CompileError::Fallback(reason)) => {
                debug!("running all passes again, without the precompiled header: {reason}")
            }
            Ok(_) if choice.as_ref().is_some_and(|choice| !choice.holds(unit)) => {
                debug!(
                    "running all passes again, since the source's includes have changed meanwhile"
                )
            }
            ended => return ended,
        }
    }
    let made = here(executor, unit, None, None).await?;
    if let Some(choice) = choice {
        choice.give_up().await;
    }
    Ok(made)
}

/// Runs the frontends on this machine.
async fn here(
    executor: &Executor<'_>,
    unit: &Unit,
    header: Option<Header>,
    choice: Option<&Choice<'_>>,
) -> Result<Made, CompileError> {
    let folder = executor.session.folder()?;
    let observation = frontends::observe(executor.session, unit, false)?;
    let mut passes = frontends::watched(executor, unit, folder.path(), &observation)?;
    let (precompiled, its_files) = header
        .map(|header| (header.precompiled, header.depfile))
        .unzip();
    passes.source.precompiled = precompiled;
    let modules = frontends::here(executor.session, unit, &passes).await?;
    header_times::note(&passes);
    if let Some(choice) = choice {
        choice.note_parsed(unit, &passes.graph(0)?).await;
    }
    let watch = observation.as_ref().map(Observation::watch);
    let mut compiled = modules_to_object(executor, unit, modules, watch).await?;
    if let Some(files) = its_files {
        let own =
            depfile::without_absolute_twins(&compiled.bytes(DEPFILE)?, &files, &working_folders()?);
        let listed = depfile::sorted(&unit.source, &[&own, &files]);
        compiled = compiled.with(DEPFILE, Spool::of(listed));
    }
    let Made {
        mut snapshot,
        effects,
        ..
    } = frontends::made(executor.session, &passes, &observation).await;
    if unit.bundler.is_some() {
        snapshot.depend_on(&compiled.snapshot);
    }
    Ok(Made {
        snapshot,
        effects,
        ..compiled
    })
}

/// `watch` is for a host backend that reads the user's files, such as a profile.
async fn modules_to_object(
    executor: &Executor<'_>,
    unit: &Unit,
    modules: Modules<'_>,
    watch: Option<&Watch>,
) -> Result<Made, CompileError> {
    let Modules { host, devices } = modules;
    let (mut device_side, stubbed) = futures::try_join!(
        device_side::run_backends(executor, unit, &host, devices),
        host_backend::start(executor, unit, &host, watch)
    )?;

    let embedding = kfarm_telemetry::open("embed");
    let (images, package, runs) = if let Some(bundler) = &unit.bundler {
        let bundle = bundle::pack(
            executor,
            unit,
            bundler,
            &host,
            stubbed.as_ref(),
            &mut device_side,
        )
        .await?;
        (bundle.images, bundle.bytes, bundle.runs)
    } else {
        let images = device_side::images(executor, unit, &host, &device_side).await?;
        let package = kfarm_image::pack(&images);
        (images, package, Vec::new())
    };
    let host_code = host_backend::embed(executor, unit, &host, stubbed, &package, watch).await?;
    drop(embedding);

    bundle::add_runs(
        sum_up(executor, unit, &host, device_side, &images, host_code).await,
        &runs,
    )
}

/// Gathers the object, its warnings and its statistics, and records its kernels.
async fn sum_up(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
    device_side: DeviceSide,
    images: &[Image],
    host_code: HostCode,
) -> Made {
    let DeviceSide {
        passes,
        snapshot,
        code,
        ..
    } = device_side;
    let files = frontends::kernel_files(host);
    let mut report = ObjectReport {
        frontends: Source::of_unit(unit).to_job(),
        kernels: Vec::new(),
    };
    for (device, code) in unit.devices.iter().zip(&code) {
        let mut kernels = object_report::describe(code, device.architecture(), &files);
        for kernel in &mut kernels {
            kernel.is_bitcode = device.emits_bitcode;
        }
        report.kernels.extend(kernels);
    }
    if unit.bundler.is_some() {
        object_report::take_linked_figures(&mut report.kernels, images);
    }
    spans::note_kernels(&report.kernels, &spans::compiled_kernels(&code));
    let key = object_report::keep(executor.session.cache.as_ref(), images, &report).await;

    let mut diagnostics = messages::of_tools(unit, &passes, &code, &host_code.diagnostics);
    diagnostics.extend(
        messages::of_findings(executor.session, unit, &code, &files)
            .await
            .bytes(),
    );
    let mut delta = StatsDelta::of_compile(&unit.source, &code);
    for (device, code) in unit.devices.iter().zip(&code) {
        if device.emits_bitcode {
            delta.leave_kernels_to_the_link(code);
        }
    }
    delta.add_host_code(host_code.origin, host_code.reused_millis);
    delta.kernels = report.kernels;
    let mut listed = depfile::union(&passes);
    // The order would show whether a header was precompiled.
    if executor.session.settings.reuses_headers {
        listed = depfile::sorted(&unit.source, &[&listed]);
    }
    let made = Made {
        delta: Some(delta),
        snapshot: snapshot.unwrap_or_default(),
        report: Some(key),
        work: messages::of_work(&code, host_code.origin),
        ..Made::default()
    };
    made.with(OBJECT, Spool::of(host_code.object))
        .with(SPLIT_DEBUG, host_code.split_debug)
        .with(DEPFILE, Spool::of(listed))
        .with(MESSAGES, Spool::of(diagnostics))
}
