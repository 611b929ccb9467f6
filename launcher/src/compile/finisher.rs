//! Turns the pieces of a device module of HIP or CUDA into one image, with the driver's own tools.

use crate::device_backend::{self, Backend, images};
use crate::device_code::DeviceCode;
use crate::error::{CompileError, WorkError};
use crate::executor::{Executor, Farm};
use crate::step::Made;
use crate::tool_run::{self, Tool, failed};
use bstr::ByteSlice;
use kfarm_compiler::{Device, Finisher, Unit};
use kfarm_inputs::{SCRATCH_STAND_IN, Uncached};
use kfarm_process::{Invocation, Spool};
use kfarm_proto::{Digest, Output};
use kfarm_target::nvptx;
use std::collections::BTreeMap;
use tracing::debug;

/// One architecture's image, and the run that made it.
pub(super) struct Finished {
    /// What the device pass would have written, if that is one file.
    pub code: Option<Spool>,
    pub made: Made,
}

pub(super) fn as_fallback(reason: Uncached) -> CompileError {
    CompileError::fallback("compiler-failed", reason.message)
}

pub(super) async fn run(
    executor: &Executor<'_>,
    unit: &Unit,
    kind: &'static str,
    job: &Invocation,
    inputs: Vec<(String, Spool)>,
    output: &str,
) -> Result<Made, tool_run::Error> {
    let mut command = job.clone();
    for word in &mut command.args {
        *word = word
            .as_encoded_bytes()
            .replace(Finisher::FOLDER, SCRATCH_STAND_IN)
            .to_os_str_lossy()
            .into_owned();
    }
    // The other tools take less time than sending their files.
    let farm = Farm::of(executor.session).filter(|_| kind == nvptx::ptxas::PTXAS.name());
    let tool = Tool {
        session: executor.session,
        farm: farm.as_ref(),
        source: &unit.source,
        title: kind.to_owned(),
        command: &command,
        variables: &BTreeMap::new(),
        inputs,
        outputs: vec![output.to_owned()],
    };
    let list = tool.ingredients().map_err(failed)?;
    tool.obtain(kind, list, &unit.outputs.object).await
}

async fn link(
    executor: &Executor<'_>,
    unit: &Unit,
    device: &Device,
    job: &Invocation,
    code: &DeviceCode,
) -> Result<Finished, CompileError> {
    images::check_apart(code)?;
    let name = Finisher::code_name(device.target);
    let inputs = code
        .pieces
        .iter()
        .enumerate()
        .map(|(number, piece)| (format!("{name}{number}"), Spool::of(piece.contents.clone())));
    let mut job = job.clone();
    if let Some(at) = job
        .args
        .iter()
        .position(|word| word.as_encoded_bytes().ends_with(name.as_bytes()))
    {
        let word = job.args[at].clone();
        job.args.splice(
            at..=at,
            (0..code.pieces.len()).map(|number| format!("{}{number}", word.display()).into()),
        );
    }
    let made = run(
        executor,
        unit,
        "lld",
        &job,
        inputs.collect(),
        Finisher::IMAGE,
    )
    .await;
    Ok(Finished {
        code: None,
        made: made.map_err(|error| error.or(as_fallback))?,
    })
}

async fn assemble(
    executor: &Executor<'_>,
    unit: &Unit,
    device: &Device,
    job: &Invocation,
    code: &DeviceCode,
) -> Result<Finished, tool_run::Error> {
    let pieces = Vec::from_iter(
        code.pieces
            .iter()
            .map(|piece| piece.contents.to_str().unwrap_or_default()),
    );
    let joined = nvptx::join(&pieces)
        .ok_or_else(|| CompileError::unreadable("the PTX of the pieces cannot be joined"))?;
    let ptx = Spool::of(nvptx::ptxas::Ptxas.prepare(&joined));
    let inputs = vec![(Finisher::code_name(device.target).to_owned(), ptx.clone())];
    let made = run(executor, unit, "ptxas", job, inputs, Finisher::IMAGE).await?;
    Ok(Finished {
        code: Some(ptx),
        made,
    })
}

/// `WorkError::Own` is the fault of the module's own code.
pub(super) async fn finish(
    executor: &Executor<'_>,
    unit: &Unit,
    device: &Device,
    job: &Invocation,
    backend: &Backend,
    module: Digest,
) -> Result<(DeviceCode, Finished), WorkError> {
    if device.assembler.is_none() {
        let code = device_backend::in_pieces(executor, backend, module, 0, Output::Image).await?;
        let finished = link(executor, unit, device, job, &code).await?;
        return Ok((code, finished));
    }
    // ptxas sees all pieces together anyway. It runs on each only if that fails, to find and repair the fault.
    let mut unverified = backend.clone();
    unverified.options.ptxas_flags.clear();
    unverified.options.libraries.clear();
    unverified.options.repair_rules = 0;
    unverified.toolchain = executor.toolchain(&unit.host_tools()).await?;
    match device_backend::in_pieces(executor, &unverified, module.clone(), 0, Output::Ptx).await {
        Ok(code) => match assemble(executor, unit, device, job, &code).await {
            Ok(finished) => return Ok((code, finished)),
            Err(WorkError::Own(reason)) => debug!("verifying each piece: {}", reason.message),
            Err(WorkError::Other(error)) => return Err(error.into()),
        },
        Err(WorkError::Own(failure)) => debug!("compiling again, with repairs: {failure}"),
        Err(other) => return Err(other),
    }
    let code = device_backend::in_pieces(executor, backend, module, 0, Output::Ptx).await?;
    let finished = assemble(executor, unit, device, job, &code).await;
    Ok((code, finished.map_err(|error| error.or(as_fallback))?))
}
