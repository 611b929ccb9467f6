//! Finds the IR that the backend fails on, by compiling each kernel alone.

use crate::codegen::{self, input};
use futures::future::try_join_all;
use kfarm_compiler::{CommandLine, Device, Unit};
use kfarm_ir::Program;
use kfarm_launcher::compile::frontends;
use kfarm_launcher::device_backend::{self, Backend};
use kfarm_launcher::link::inspect::Link;
use kfarm_launcher::{CompileError, Executor, Session, planning};
use kfarm_process::Invocation;
use kfarm_proto::Output;
use kfarm_target::nvptx::ptxas::PTXAS;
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
    pub ptxas: Option<PathBuf>,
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
            ptxas: Some(tools.ptxas),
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
    let command = CommandLine::new(command.clone());
    let plan = planning::plan(session, &command).await?.unwrap_or_default();
    let units = plan.offload_units();
    let mut devices = units.iter().flat_map(|unit| &unit.devices);
    let mut cases = Vec::new();
    let generates_code = devices.any(generates_gpu_code);
    if generates_code {
        let executor = Executor::for_units(session, units)?;
        cases = executor.run(of_units(&executor, units, wanted)).await?;
    }
    if cases.is_empty()
        && let Some(link) = Link::prepare(session, &command, &plan).await?
    {
        return of_link(session, &link, wanted).await;
    }
    if !generates_code {
        return Err(CompileError::refused(
            "the command generates no GPU code",
            "give it a command that compiles offload code, or a .ll or .bc file with --arch. \
             For AMD's GPUs and with -foffload-lto, give it the link",
        ));
    }
    Ok(cases)
}

fn generates_gpu_code(device: &Device) -> bool {
    device.assembler.is_some() || device.finisher.is_some()
}

async fn of_link(
    session: &Session<'_>,
    link: &Link<'_>,
    wanted: Option<&str>,
) -> Result<Vec<Case>, CompileError> {
    let mut cases = Vec::new();
    for module in link.modules().await? {
        let executor = Executor::new(session, module.tools.clone())?;
        let ptxas = module.tools.iter().find(|(role, _)| *role == PTXAS);
        let work = async {
            let tools = CaseTools {
                backend: module.backend(&executor).await?,
                clang: link.clang(),
                ptxas: ptxas.map(|(_, program)| program.clone()),
            };
            of_module(&executor, &tools, &module.text, wanted).await
        };
        cases.extend(executor.run(work).await?);
    }
    Ok(cases)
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
            if !generates_gpu_code(device) {
                continue;
            }
            let tools = CaseTools {
                backend: Backend::of_device(executor, unit, device).await?,
                clang: unit.clang.clone(),
                ptxas: device
                    .assembler
                    .as_ref()
                    .map(|assembler| assembler.program.clone()),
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
    let tried = try_join_all(
        pieces
            .iter()
            .map(|piece| try_piece(executor, tools, &piece.text)),
    )
    .await?;
    let mut cases: Vec<Case> = tried.into_iter().flatten().collect();
    // Kernels that pass alone may overflow constant memory together, so the whole module comes
    // last.
    if cases.iter().all(|case| case.is_repaired) && wanted.is_none() {
        cases.extend(try_piece(executor, tools, module).await?);
    }
    Ok(cases)
}

fn is_meant(kernel: &str, wanted: &str) -> bool {
    let (function, line) = kfarm_ir::function_and_line(kernel);
    function.contains(wanted) || line.to_string() == wanted
}

/// Returns `None` if the backend compiles the piece without a repair.
async fn try_piece(
    executor: &Executor<'_>,
    tools: &CaseTools,
    text: &str,
) -> Result<Option<Case>, CompileError> {
    let code = device_backend::whole(
        executor,
        &tools.backend,
        text,
        Vec::new(),
        Output::FailingIr,
    )
    .await?;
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
