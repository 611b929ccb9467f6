//! Compiles a piece to PTX and has ptxas verify it, or compiles it to an object for a CPU target.

mod backend;
mod hazards;
mod repairs;

use crate::workdir::Workdir;
use backend::{Backend, Passes};
use kfarm_proto::{ActionResult, Check, Codegen, Failure, FailureKind, Finding, Output, Toolchain};

pub(crate) async fn run(workdir: &Workdir<'_>, toolchain: &Toolchain, job: &Codegen) -> Result<ActionResult, Failure> {
    let options = job.options.as_ref().ok_or_else(|| Failure::invalid("the action has no options"))?;
    if ![0, kfarm_ir::REPAIR_RULES].contains(&options.repair_rules) {
        return Err(Failure::invalid(format!("the agent does not know the repair rules {}", options.repair_rules)));
    }
    let backend = Backend::new(workdir, toolchain, options).await?;
    let piece = workdir.store.blob(job.piece.as_ref()).await?;
    let piece = str::from_utf8(&piece).map_err(|_| Failure::invalid("the piece is not text"))?;

    backend.assemble(piece).await?;
    if job.output() == Output::Bitcode {
        let diagnostics = backend.bitcode().await?;
        let output = Some(workdir.store.put_blob(workdir.take("piece.o", &backend::FILES)?.into()).await?);
        return Ok(ActionResult { output, diagnostics, checks: vec![Check::Ir.into()], ..ActionResult::default() });
    }
    let mut failing = String::new();
    let ended = match backend.compile(Passes::All).await {
        Err(failure) if failure.kind() == FailureKind::Compiler && backend.is_for_gpu() => {
            kfarm_telemetry::span("repair", repairs::retry(&backend, piece, failure, &mut failing)).await
        }
        first => first,
    };
    if job.output() == Output::FailingIr {
        let repairs = if failing.is_empty() { ended? } else { ended.unwrap_or_default() }.repairs;
        let output = Some(workdir.store.put_blob(failing.into()).await?);
        return Ok(ActionResult { output, repairs, ..ActionResult::default() });
    }
    let mut result = ended?;
    let ptx = if backend.is_for_gpu() { backend.read("piece.s")? } else { String::new() };
    result.hazards = hazards::find(&backend, piece, &ptx, &result.repairs).await?;

    let (mut output, symbols) = workdir.output("piece.o", &backend::FILES).await?;
    result.push_checks(Check::Elf);
    if let Some(gpu) = workdir.agent.gpu.as_ref().filter(|gpu| gpu.runs(&options.ptxas_flags)) {
        let kernels: Vec<String> = result.kernels.iter().map(|kernel| kernel.name.clone()).collect();
        if gpu.finds(&workdir.store.blob(Some(&output)).await?, &kernels).await? {
            result.push_checks(Check::GpuLoad);
        }
    }
    if job.output() == Output::Ptx {
        output = workdir.store.put_blob(ptx.into()).await?;
    }
    Ok(ActionResult { output: Some(output), undefined_symbols: symbols.undefined, ..result })
}

fn describe(findings: Vec<kfarm_ir::Finding>) -> impl Iterator<Item = Finding> {
    findings.into_iter().map(|kfarm_ir::Finding { limitation, detail, kernels }| Finding {
        code: limitation.code().to_owned(),
        detail,
        kernels,
    })
}
