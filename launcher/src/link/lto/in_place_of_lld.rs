//! LTO of HIP's relocatable device code, by a launcher that has taken the place of lld in a stock link.

use super::module::LinkedModule;
use super::refusal::run_checked;
use super::targets::LtoTarget;
use super::{bitcode, messages, plan};
use crate::console::{Ending, show};
use crate::device_backend::{self, images};
use crate::error::{CompileError, WorkError};
use crate::executor::Executor;
use crate::link::arguments::find_library;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::{object_report, spans};
use kfarm_compiler::clang::{DeviceLinkerJob, gpu_of_lld};
use kfarm_compiler::{CommandLine, response_files, starts_with_any};
use kfarm_image::Image;
use kfarm_process::Invocation;
use kfarm_proto::{ObjectReport, Output};

use kfarm_target::Role;
use kfarm_target::Target;
use kfarm_telemetry::names::{ARCHITECTURE, DEVICE_CODE};
use std::path::Path;
use std::path::PathBuf;

/// The linker's inputs, if they are all bitcode.
fn inputs_of(job: &DeviceLinkerJob) -> Option<Vec<PathBuf>> {
    let libraries = job
        .libraries
        .iter()
        .map(|name| find_library(name.as_encoded_bytes(), &job.folders));
    let inputs: Vec<PathBuf> = job
        .files
        .iter()
        .cloned()
        .map(Some)
        .chain(libraries)
        .collect::<Option<_>>()?;
    let is_bitcode = |path| std::fs::File::open(path).is_ok_and(kfarm_image::is_all_bitcode);
    inputs.iter().all(is_bitcode).then_some(inputs)
}

/// The program's device code as one module, from the very inputs that the stock linker would choose.
async fn joined(
    session: &Session<'_>,
    linker: &Invocation,
    clang: &Path,
    target: &LtoTarget,
) -> Result<String, CompileError> {
    let folder = session.folder()?;
    let file = folder.path().join("joined.bc");
    let mut join = linker.command();
    join.args([
        "--threads=1",
        "--lto-partitions=1",
        "--lto-newpm-passes=globaldce",
        "--lto-emit-llvm",
        "-o",
    ]);
    run_checked(session, "the link of the bitcode", join.arg(&file)).await?;
    bitcode::print(session, clang, target, &file).await
}

/// Does what lld would do with these words.
pub(crate) async fn in_place_of_lld(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Ending, CompileError> {
    let linker = Invocation {
        args: response_files::expand(&command.stock.args),
        ..command.stock.clone()
    };
    let leave = |code, reason: &str| {
        session.record(&StatsDelta::of_whole_module(command, code, reason));
        Ok(Ending::Unchanged)
    };
    let job = match DeviceLinkerJob::read_for_its_flags(&linker) {
        Ok(job) => job,
        Err(flag) => return leave("unsupported-flag", &flag.to_string()),
    };
    let Some(inputs) = inputs_of(&job) else {
        return leave("lto", "not all inputs of the device link are bitcode");
    };
    let architecture = gpu_of_lld(&linker).unwrap_or_default();
    let target = LtoTarget {
        target: Target::Amdgpu,
        triple: Target::Amdgpu.triple.unwrap_or_default().to_owned(),
        architecture: architecture.to_owned(),
    };
    let Some(clang) = kfarm_agent::tool_beside(&linker.program, &Role::CLANG) else {
        return leave("missing-tool", "there is no clang beside lld");
    };
    let text = joined(session, &linker, &clang, &target).await?;
    let module = LinkedModule {
        text,
        ..plan::for_lld(&clang, &target, &job)?
    };

    let executor = Executor::new(session, module.tools.clone())?;
    let compile = async {
        let mut backend = module.backend(&executor).await?;
        backend.is_closed = true;
        let digest = executor
            .store()
            .put_blob(module.text.clone().into())
            .await?;
        match device_backend::in_pieces(&executor, &backend, digest, 0, Output::Image).await {
            Err(WorkError::Own(failure)) => Err(
                match messages::of_failure(&executor, &backend, &module, &failure, &[]).await {
                    CompileError::Unexplained { fallback, .. } => CompileError::Fallback(fallback),
                    explained => explained,
                },
            ),
            ended => Ok(ended?),
        }
    };
    let code = executor
        .run(spans::about(
            DEVICE_CODE,
            ARCHITECTURE,
            architecture,
            compile,
        ))
        .await?;
    images::check_apart(&code)?;

    let folder = session.folder()?;
    let mut last = linker.clone();
    last.args
        .retain(|word| !inputs.iter().any(|file| file == word) && !starts_with_any(word, "-l"));
    let mut last = last.command();
    for (number, piece) in code.pieces.iter().enumerate() {
        let file = folder.path().join(format!("{number}.o"));
        fs_err::write(&file, &piece.contents)?;
        last.arg(file);
    }
    run_checked(session, "the link of the pieces", &mut last).await?;

    let image = [Image::new(
        Image::OBJECT,
        target.labels(),
        fs_err::read(&job.output)?,
    )];
    let kernels = Vec::from_iter(code.pieces.iter().flat_map(|piece| piece.kernels.clone()));
    if let Some(lost) = images::missing(&image, &kernels)?.first() {
        return Err(images::missing_entry(&target.labels(), lost));
    }
    let mut warnings = kfarm_compiler::diagnostics::Merger::default();
    code.add_warnings(&mut warnings, false);
    show(warnings.finish());
    session.record(&StatsDelta::of_link(
        spans::subject(command).as_ref(),
        &code,
    ));
    let mut report = ObjectReport {
        frontends: None,
        kernels: object_report::describe(&code, architecture, &Default::default()),
    };
    object_report::take_linked_figures(&mut report.kernels, &image);
    spans::note_kernels(&report.kernels, &spans::compiled_kernels(&[code]));
    object_report::keep(session.cache.as_ref(), &image, &report).await;
    Ok(Ending::Exit(0))
}
