//! The way from a link's bitcode to its linked images.

use super::extract::extract;
use super::module::LinkedModule;
use super::refusal::{of_failed, refuse};
use super::{last_link, messages};
use crate::device_backend::{self, images};
use crate::error::{CompileError, WorkError};
use crate::executor::Executor;
use crate::link::host_link::HostLink;
use crate::link::inputs;
use crate::link::job::LinkJob;
use crate::link::linked_object::LinkedObject;
use crate::object_report::{self, KernelFiles};
use crate::spans;
use crate::stats_delta::StatsDelta;
use futures::future::try_join_all;
use kfarm_image::{Entry, Exports, Image};
use kfarm_ir::{Program, STATELESS};
use kfarm_process::Finished;
use kfarm_proto::{KernelReport, ObjectReport, Output};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::names::{ARCHITECTURE, DEVICE_CODE};
use std::collections::{BTreeSet, HashSet};

/// Device code that is ready for the host link.
pub(in crate::link) struct LtoCode {
    pub host_link: HostLink,
    kernels: Vec<KernelReport>,
    /// The names of those that did not come from the cache.
    compiled: HashSet<String>,
}

/// A link that failed.
pub(in crate::link) struct FailedLink {
    pub linker: Finished,
    /// The symbols that device code uses and nothing defines, where the linker's errors may not name
    /// them as the IR does.
    pub undefined: BTreeSet<String>,
}

/// One architecture's compiled pieces.
struct Pieces {
    images: Vec<Image>,
    kernels: Vec<KernelReport>,
    compiled: HashSet<String>,
    needs_runtime: bool,
    /// As in `FailedLink`.
    undefined: BTreeSet<String>,
}

/// Returns `None` for a link without device LTO.
pub(in crate::link) async fn run(
    job: &LinkJob<'_>,
) -> Result<Option<LtoCode>, WorkError<FailedLink>> {
    let (modules, mut images) = extract(job).await?;
    if modules.is_empty() {
        return Ok(None);
    }
    let executor = Executor::new(
        job.session,
        modules
            .iter()
            .flat_map(|module| module.tools.clone())
            .collect(),
    )?;
    let objects = LinkedObject::all_of(job).await;
    let each = modules
        .iter()
        .map(|module| compile(&executor, job, module, &objects));
    let (architectures, host_command) = futures::try_join!(
        executor.run(try_join_all(each)),
        last_link::host_command(job)
    )?;

    let mut needs_runtime = !images.is_empty();
    let mut undefined = BTreeSet::new();
    let mut kernels = Vec::new();
    let mut compiled = HashSet::new();
    for pieces in architectures {
        images.extend(pieces.images);
        kernels.extend(pieces.kernels);
        compiled.extend(pieces.compiled);
        undefined.extend(pieces.undefined);
        needs_runtime |= pieces.needs_runtime;
    }
    match last_link::run(job, &images, needs_runtime).await {
        Ok(linked) => Ok(Some(LtoCode {
            host_link: HostLink {
                words: host_command.words,
                ..linked
            },
            kernels,
            compiled,
        })),
        Err(WorkError::Own(linker)) if !linker.status.success() => {
            Err(WorkError::Own(FailedLink { linker, undefined }))
        }
        Err(error) => Err(error
            .or(|finished| of_failed("the device link", &finished))
            .into()),
    }
}

async fn compile(
    executor: &Executor<'_>,
    job: &LinkJob<'_>,
    module: &LinkedModule,
    objects: &[LinkedObject],
) -> Result<Pieces, CompileError> {
    let session = executor.session;
    let architecture = &module.target.architecture;
    let backend = module.backend(executor).await?;
    let text = executor
        .store()
        .put_blob(module.text.clone().into())
        .await?;
    let run = device_backend::in_pieces(executor, &backend, text, 0, Output::Image);
    let code = match spans::about(DEVICE_CODE, ARCHITECTURE, architecture, run).await {
        Ok(code) => code,
        Err(WorkError::Other(error)) => return Err(error),
        Err(WorkError::Own(failure)) => {
            return Err(messages::of_failure(executor, &backend, module, &failure, objects).await);
        }
    };
    let files: KernelFiles = objects.iter().flat_map(LinkedObject::files).collect();
    messages::show_warnings(job, &code, &files, objects).await;

    let images = images::of_pieces(Image::OBJECT, &module.target.labels(), &code)?;
    let program = Program::parse(&module.text).map_err(CompileError::unreadable)?;
    check_kernels(module, &program, &images)?;
    let mut undefined = undefined_symbols(&images)?;
    let needs_runtime = STATELESS.iter().any(|name| undefined.contains(*name));
    if module.target.target.has_only_lto {
        check_undefined(&program, &undefined)?;
    } else {
        undefined.clear();
    }

    session.record(&StatsDelta::of_link(job.arguments.output(), &code));
    let kernels = object_report::describe(&code, architecture, &files);
    Ok(Pieces {
        images,
        kernels,
        compiled: spans::compiled_kernels(&[code]),
        needs_runtime,
        undefined,
    })
}

/// Every kernel must be one that can be launched under its real name.
fn check_kernels(
    module: &LinkedModule,
    program: &Program<'_>,
    images: &[Image],
) -> Result<(), CompileError> {
    let exports = images.iter().map(|image| Exports::of(&image.bytes));
    let exports = exports.collect::<Result<Vec<_>, _>>()?;
    for name in program.kernels() {
        let kernel = Entry {
            name,
            is_kernel: true,
        };
        if !exports.iter().any(|image| image.has(&kernel)) {
            return Err(images::missing_entry(&module.target.labels(), &kernel.name));
        }
    }
    Ok(())
}

/// The symbols that the images need, and that none of them defines.
fn undefined_symbols(images: &[Image]) -> Result<BTreeSet<String>, CompileError> {
    let mut undefined = BTreeSet::new();
    let mut defined = BTreeSet::new();
    for image in images {
        let symbols = kfarm_image::symbols(&image.bytes)?;
        undefined.extend(
            symbols
                .undefined
                .into_iter()
                .filter(|name| !symbols.weak.contains(name)),
        );
        defined.extend(symbols.defined);
    }
    Ok(&undefined - &defined)
}

/// Whether the symbol is a bound of the list of constructors or destructors, which lld defines.
fn is_linkers_own(name: &str) -> bool {
    name.starts_with("__init_array_") || name.starts_with("__fini_array_")
}

/// A piece is linked with the runtime alone. If that needs another library, such as the GPU's libc,
/// an AMD piece would call code that its registers and its shared memory were not laid out for.
fn check_undefined(
    program: &Program<'_>,
    undefined: &BTreeSet<String>,
) -> Result<(), CompileError> {
    let of_program = program.externals();
    match undefined
        .iter()
        .find(|name| !of_program.contains(name) && !is_linkers_own(name))
    {
        Some(name) => Err(refuse(format!(
            "the device runtime or the backend needs {name}"
        ))),
        None => Ok(()),
    }
}

/// Records the program's kernels, so that `kfarm kernels` and the trace know of it what they do of
/// an object.
pub(in crate::link) async fn keep_report(job: &LinkJob<'_>, code: LtoCode) {
    let read = inputs::read(job.arguments.output(), kfarm_image::Models::OfTheWrapper)
        .or_log("cannot record the program's kernels");
    if let Some(program) = read.unwrap_or_default().last() {
        let mut report = ObjectReport {
            frontends: None,
            kernels: code.kernels,
        };
        object_report::take_linked_figures(&mut report.kernels, &program.images);
        spans::note_kernels(&report.kernels, &code.compiled);
        object_report::keep(job.session.cache.as_ref(), &program.images, &report).await;
    }
}
