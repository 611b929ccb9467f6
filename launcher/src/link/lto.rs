//! Device LTO: the program's device code is split, cached and distributed as a source's is, and
//! then linked.

use super::job::LinkJob;
use super::linked_object::LinkedObject;
use super::{extract, inputs, lto_link, lto_messages, lto_targets};
use crate::device_backend::{self, Backend, Module, images};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::object_report::{self, KernelFiles};
use crate::session::Session;
use crate::spans;
use crate::stats_delta::StatsDelta;
use futures::future::try_join_all;
use kfarm_compiler::Unit;
use kfarm_ir::Program;
use kfarm_process::Finished;
use kfarm_proto::{KernelReport, ObjectReport, Output};
use kfarm_target::Role;
use kfarm_telemetry::OrLog;
use kfarm_telemetry::names::ARCHITECTURE;
use std::path::Path;
use tracing::debug;

/// Device code that is ready for the host link. A link without device LTO has none.
#[derive(Default)]
pub(super) struct LtoCode {
    /// One linked image for each architecture.
    pub images: Vec<Vec<u8>>,
    kernels: Vec<KernelReport>,
}

/// The inner error is a device link that failed.
pub(super) async fn run(
    session: &Session<'_>,
    job: &LinkJob<'_>,
) -> Result<Result<LtoCode, Finished>, CompileError> {
    let targets = lto_targets::of_link(job);
    if targets.is_empty() {
        debug!(
            "the link has no device LTO; {} of its objects hold device code",
            job.inputs.len()
        );
        return Ok(Ok(LtoCode::default()));
    }
    debug!("taking over device LTO for {targets:?}");
    let plans = try_join_all(
        targets
            .iter()
            .map(|target| lto_targets::plan(session, job, target)),
    );
    let (modules, units) = futures::try_join!(extract::modules(session, job, &targets), plans)?;
    let Some(opt) = kfarm_agent::opt_beside(&units[0].clang) else {
        return Err(CompileError::fallback(
            "missing-tool",
            "device LTO needs LLVM's opt beside clang",
        ));
    };
    let tools = units
        .iter()
        .flat_map(Unit::tools)
        .chain([(Role::OPT, opt.clone())]);
    let executor = Executor::new(session, tools.collect())?;
    let objects = LinkedObject::all_of(session, job).await;

    let mut each = Vec::new();
    for (target, unit) in targets.iter().zip(&units) {
        if let Some(module) = modules.get(target) {
            each.push(compile(&executor, job, unit, &opt, module, &objects));
        }
    }
    let mut all = LtoCode::default();
    for ended in executor.run(try_join_all(each)).await? {
        let code = match ended {
            Ok(code) => code,
            Err(device_link) => return Ok(Err(device_link)),
        };
        all.images.extend(code.images);
        all.kernels.extend(code.kernels);
    }
    Ok(Ok(all))
}

/// Compiles and links one architecture's module. `unit` says how the driver compiles for that
/// architecture.
async fn compile(
    executor: &Executor<'_>,
    job: &LinkJob<'_>,
    unit: &Unit,
    opt: &Path,
    text: &str,
    objects: &[LinkedObject],
) -> Result<Result<LtoCode, Finished>, CompileError> {
    let session = executor.session;
    let device = &unit.devices[0];
    let mut backend = Backend::of_device(executor, unit, device).await?;
    backend
        .toolchain
        .set_tool(&Role::OPT, executor.tool_digest(opt).await?);
    backend.options.link_time = true;
    let entries = Program::parse(text)
        .map_err(CompileError::unreadable)?
        .kernels();

    let module = Module::Split {
        text: executor.store().put_blob(text.to_owned().into()).await?,
        unit: 0,
    };
    let run = device_backend::run(executor, &backend, module, Output::Image);
    let code = match spans::about("device code", ARCHITECTURE, device.architecture(), run).await? {
        Ok(code) => code,
        Err(failure) => {
            return Err(
                lto_messages::of_failure(executor, &backend, text, &failure, objects).await,
            );
        }
    };
    let files: KernelFiles = objects.iter().flat_map(LinkedObject::files).collect();
    lto_messages::show_warnings(session, job, &code, &files, objects).await;
    let images = images::of_pieces(device, &code)?;
    if let Some(lost) = images::missing(&images, &entries)?.first() {
        return Err(images::missing_entry(device, lost));
    }

    session.record(&StatsDelta::of_link(job.arguments.output(), &code));
    let kernels = object_report::describe(&code, device.architecture(), &files);
    spans::note_kernels(&kernels, std::slice::from_ref(&code));
    let linked = lto_link::run(session, job, device.target, &images).await?;
    Ok(linked.map(|image| LtoCode {
        images: vec![image],
        kernels,
    }))
}

/// Records the program's kernels, so that `kfarm kernels` knows of it what it does of an object.
pub(super) async fn keep_report(session: &Session<'_>, job: &LinkJob<'_>, code: LtoCode) {
    if code.images.is_empty() {
        return;
    }
    let read = inputs::read(job.arguments.output()).or_log("cannot record the program's kernels");
    if let Some(program) = read.unwrap_or_default().last() {
        let report = ObjectReport {
            frontends: None,
            kernels: code.kernels,
        };
        object_report::keep(session.cache.as_ref(), &program.images, &report).await;
    }
}
