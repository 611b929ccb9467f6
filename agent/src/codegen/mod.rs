//! Compiles a piece to an image, repairs it if the backend fails, and verifies the result.

mod backend;

mod hazards;
mod linker;
mod noted_kernels;
mod repairs;

use crate::workdir::Workdir;
use backend::{Backend, IMAGE, Passes};
use kfarm_proto::{
    ActionResult, Check, Codegen, Failure, FailureKind, Output, Toolchain, VERSIONS,
};
use kfarm_telemetry::OrLog;
use repairs::Attempt;

pub(crate) async fn run(
    workdir: &Workdir<'_>,
    toolchain: &Toolchain,
    job: &Codegen,
) -> Result<ActionResult, Failure> {
    let options = job
        .options
        .as_ref()
        .ok_or_else(|| Failure::invalid("the action has no options"))?;
    if ![0, VERSIONS.repairs].contains(&options.repair_rules) {
        return Err(Failure::invalid(format!(
            "the agent does not know the repair rules {}",
            options.repair_rules
        )));
    }
    let backend = Backend::new(workdir, toolchain, options).await?;
    let piece = workdir.store.blob(job.piece.as_ref()).await?;
    let piece = str::from_utf8(&piece).map_err(|_| Failure::invalid("the piece is not text"))?;
    backend.load(piece).await?;

    match job.output() {
        Output::Image => make_image(workdir, &backend, piece).await,
        Output::Ptx => {
            let result = if options.ptxas_flags.is_empty() {
                make_code(&backend, piece).await?
            } else {
                make_image(workdir, &backend, piece).await?
            };
            // A tool that ran out of space may still have exited 0.
            workdir.write("probe", &[0])?;
            let output = workdir.store.put_blob(backend.assembly()?.into()).await?;
            Ok(ActionResult {
                output: Some(output),
                ..result
            })
        }
        Output::Bitcode => optimise(workdir, &backend, "-emit-llvm-bc").await,
        Output::Ir => optimise(workdir, &backend, "-emit-llvm").await,
        Output::FailingIr => find_failing_ir(workdir, &backend, piece).await,
    }
}

async fn compile_and_repair(backend: &Backend<'_>, piece: &str) -> Attempt {
    match backend.compile(Passes::All).await {
        Err(failure) if failure.kind() == FailureKind::Compiler && backend.target.has_repairs => {
            kfarm_telemetry::span("repair", repairs::retry(backend, piece, failure)).await
        }
        ended => Attempt {
            ended,
            failing_ir: String::new(),
        },
    }
}

async fn make_code(backend: &Backend<'_>, piece: &str) -> Result<ActionResult, Failure> {
    let mut result = compile_and_repair(backend, piece).await.ended?;
    result.hazards = hazards::find(backend, piece, &result.repairs).await?;
    Ok(result)
}

async fn make_image(
    workdir: &Workdir<'_>,
    backend: &Backend<'_>,
    piece: &str,
) -> Result<ActionResult, Failure> {
    let mut result = make_code(backend, piece).await?;

    let (output, symbols) = workdir
        .store_elf_output(IMAGE, &backend.temporary_files())
        .await?;

    if let Some(notes) = &backend.target.description().kernel_notes {
        result.kernels = noted_kernels::check(notes, &workdir.read(IMAGE)?, &symbols)?;
    }
    if let Some(gpu) = &workdir.agent.gpu
        && gpu.runs(&backend.options.ptxas_flags)
    {
        let kernels: Vec<String> = result
            .kernels
            .iter()
            .map(|kernel| kernel.name.clone())
            .collect();
        if gpu
            .finds(&workdir.store.blob(Some(&output)).await?, &kernels)
            .await?
        {
            result.push_checks(Check::GpuLoad);
        }
    }
    Ok(ActionResult {
        output: Some(output),
        undefined_symbols: symbols.undefined,
        ..result
    })
}

async fn optimise(
    workdir: &Workdir<'_>,
    backend: &Backend<'_>,
    form: &str,
) -> Result<ActionResult, Failure> {
    let diagnostics = backend.optimise_for_lto(form).await?;
    let bitcode = workdir.take_output(IMAGE, &backend.temporary_files())?;
    let output = workdir.store.put_blob(bitcode.into()).await?;
    Ok(ActionResult {
        output: Some(output),
        diagnostics,

        ..ActionResult::default()
    })
}

/// For `kfarm reduce`, to which a failure of the backend is a result.
async fn find_failing_ir(
    workdir: &Workdir<'_>,
    backend: &Backend<'_>,
    piece: &str,
) -> Result<ActionResult, Failure> {
    let Attempt {
        ended,
        mut failing_ir,
    } = compile_and_repair(backend, piece).await;
    let repairs = match ended {
        Ok(result) => result.repairs,
        Err(failure) if failure.kind() == FailureKind::Compiler && !backend.target.has_repairs => {
            let optimised = backend.print(Passes::All).await;
            failing_ir = optimised
                .or_log("the optimiser fails")
                .unwrap_or_else(|| piece.to_owned());
            Vec::new()
        }
        Err(failure) if failing_ir.is_empty() => return Err(failure),
        Err(_) => Vec::new(),
    };
    let output = workdir.store.put_blob(failing_ir.into()).await?;
    Ok(ActionResult {
        output: Some(output),
        repairs,
        ..ActionResult::default()
    })
}
