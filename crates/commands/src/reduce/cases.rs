//! Finds the IR that the backend fails on, by compiling each kernel alone.

use crate::codegen::{self, input};
use futures::future::try_join_all;
use kfarm_compiler::{CommandLine, Compiler, Plan, Unit};
use kfarm_ir::{Program, demangle, kernel_origin};
use kfarm_launcher::compile::frontends;
use kfarm_launcher::device_backend::{self, Backend, Module};
use kfarm_launcher::{CompileError, Executor, Session, planning};
use kfarm_process::Invocation;
use kfarm_proto::Output;
use std::path::PathBuf;

/// IR that a backend failed on, and the tools that did.
pub(super) struct Case {
    pub text: String,
    /// kfarm repairs this failure, so any other case matters more.
    pub is_repaired: bool,
    pub tools: CaseTools,
}

#[derive(Clone)]
pub(super) struct CaseTools {
    pub backend: Backend,
    pub clang: PathBuf,
    pub ptxas: PathBuf,
}

/// `wanted` is the text of `--kernel`.
pub(super) async fn of_ir(
    session: &Session<'_>,
    request: &codegen::Request,
    wanted: Option<&str>,
) -> Result<Vec<Case>, CompileError> {
    let tools = request.machine.tools(session).await?;
    let module = input::load(session, &tools, &request.input).await?.printed;
    let executor = Executor::new(session, tools.programs())?;
    let work = async {
        let backend = request.backend(&executor, &tools, &module).await?;
        let tools = CaseTools {
            backend,
            clang: tools.clang,
            ptxas: tools.ptxas,
        };
        of_module(&executor, &tools, &module, wanted).await
    };
    executor.run(work).await
}

pub(super) async fn of_compile(
    session: &Session<'_>,
    command: &Invocation,
    wanted: Option<&str>,
) -> Result<Vec<Case>, CompileError> {
    let plan = planning::plan(session, Compiler::Clang, &CommandLine::new(command.clone())).await?;
    let units = plan.as_ref().map_or(&[][..], Plan::offload_units);
    if units.is_empty() {
        return Err(CompileError::refused(
            "the command compiles no offload code",
            "give it a command that compiles offload code, or a .ll or .bc file with --arch",
        ));
    }
    let executor = Executor::for_units(session, units)?;
    executor.run(of_units(&executor, units, wanted)).await
}

async fn of_units(
    executor: &Executor<'_>,
    units: &[Unit],
    wanted: Option<&str>,
) -> Result<Vec<Case>, CompileError> {
    let mut cases = Vec::new();
    for unit in units {
        let modules = frontends::device_modules(executor, unit).await?;
        for (device, module) in unit.devices.iter().zip(modules) {
            let Some(assembler) = &device.assembler else {
                continue;
            };
            let tools = CaseTools {
                backend: Backend::of_device(executor, unit, device).await?,
                clang: unit.clang.clone(),
                ptxas: assembler.program.clone(),
            };
            cases.extend(of_module(executor, &tools, &module, wanted).await?);
        }
    }
    Ok(cases)
}

async fn of_module(
    executor: &Executor<'_>,
    tools: &CaseTools,
    module: &str,
    wanted: Option<&str>,
) -> Result<Vec<Case>, CompileError> {
    let mut pieces = Program::parse(module)
        .map_err(CompileError::unreadable)?
        .isolate();
    if let Some(wanted) = wanted {
        pieces.retain(|piece| piece.kernels.iter().any(|kernel| is_meant(kernel, wanted)));
    }
    let mut texts: Vec<&str> = pieces.iter().map(|piece| piece.text.as_str()).collect();
    // Kernels that pass alone may overflow constant memory together, so the whole module comes
    // last.
    if wanted.is_none() {
        texts.push(module);
    }
    let cases = try_join_all(
        texts
            .into_iter()
            .map(|text| try_piece(executor, tools, text)),
    )
    .await?;
    Ok(cases.into_iter().flatten().collect())
}

fn is_meant(kernel: &str, wanted: &str) -> bool {
    match kernel_origin(kernel) {
        Some((function, line)) => function.contains(wanted) || line.to_string() == wanted,
        None => demangle(kernel).contains(wanted),
    }
}

/// Returns `None` if the backend compiles the piece without a repair.
async fn try_piece(
    executor: &Executor<'_>,
    tools: &CaseTools,
    text: &str,
) -> Result<Option<Case>, CompileError> {
    let module = Module::Whole {
        text,
        kernels: Vec::new(),
    };
    let code = device_backend::run(executor, &tools.backend, module, Output::FailingIr).await??;
    let failing = String::from_utf8_lossy(&code.pieces[0].contents);
    if failing.is_empty() {
        return Ok(None);
    }
    Ok(Some(Case {
        text: failing.replace("@__kfarm_", "@symbol_"),
        is_repaired: !code.repairs().is_empty(),
        tools: tools.clone(),
    }))
}
