//! `kfarm reduce`: turns a backend's failure into a small file of IR that stock tools fail on in the same way.

mod shrink;

use crate::assemble::result_of;
use crate::codegen::{self, input};
use crate::command_line::CommandLine;
use crate::device_code;
use crate::executor::Executor;
use crate::session::Session;
use crate::settings::Settings;
use crate::error::CompileError;
use crate::unit::UnitCompile;
use kfarm_ir::{Program, demangle, kernel_origin};
use kfarm_proto::{DeviceOptions, Output, Toolchain};
use kfarm_toolchain::{Invocation, Plan};
use std::path::{Path, PathBuf};

pub enum Subject {
    Ir(codegen::Request),
    Compile(Invocation),
}

pub struct Request {
    pub subject: Subject,
    pub output: PathBuf,
    /// Only kernels with this text in their function's name, or with this line number.
    pub kernel: Option<String>,
}

/// IR that a backend failed on, and the tools that did.
struct Case {
    text: String,
    /// kfarm repairs it, so any other case matters more.
    is_repaired: bool,
    options: DeviceOptions,
    clang: PathBuf,
    ptxas: PathBuf,
}

/// Returns the exit status.
pub fn run(settings: &Settings, request: &Request) -> u8 {
    Session::command(settings, async |session| {
        let cases = match &request.subject {
            Subject::Ir(codegen) => request.cases_of_ir(session, codegen).await?,
            Subject::Compile(command) => request.cases_of_compile(session, command).await?,
        };
        let hint = "it reduces failures of the NVPTX backend and of ptxas. For a frontend's, see clang's crash report";
        let case = cases.into_iter().min_by_key(|case| case.is_repaired);
        request.reduce(session, &case.ok_or_else(|| CompileError::refused("no kernel fails in the backend", hint))?).await
    })
}

impl Request {
    async fn cases_of_ir(&self, session: &Session<'_>, request: &codegen::Request) -> Result<Vec<Case>, CompileError> {
        let tools = request.machine.tools(session).await?;
        let module = input::load(session, &tools, &request.input).await?.printed;
        let executor = &tools.executor(session)?;
        let work = async {
            let options = request.options(session.settings, executor, &tools, &module).await?;
            self.cases(executor, &tools.clang, &tools.ptxas, &options, &module).await
        };
        session.on_farm(executor, work).await
    }

    async fn cases_of_compile(&self, session: &Session<'_>, command: &Invocation) -> Result<Vec<Case>, CompileError> {
        let listing = CommandLine::new(command.clone()).list(session).await?;
        let hint = "give it a command that compiles offload code, or a .ll or .bc file with --arch";
        let plan = listing.map(|listing| Plan::new(&listing.jobs)).transpose()?.flatten();
        let plan = plan.ok_or_else(|| CompileError::refused("the command compiles no offload code", hint))?;
        let executor = &Executor::for_units(session, &plan.units)?;
        let work = async {
            let mut cases = Vec::new();
            for unit in &plan.units {
                let compile = UnitCompile { unit, executor, session };
                let modules = compile.device_modules().await?;
                for (device, module) in unit.devices.iter().zip(modules) {
                    let Some(ptxas) = &device.ptxas else { continue };
                    cases.extend(
                        self.cases(
                            executor,
                            &unit.clang,
                            &ptxas.program,
                            &device_code::options(session.settings, executor, unit, device).await?,
                            &module,
                        )
                        .await?,
                    );
                }
            }
            Ok(cases)
        };
        session.on_farm(executor, work).await
    }

    fn is_wanted(&self, kernels: &[String]) -> bool {
        let fits = |wanted: &String, kernel: &String| match kernel_origin(kernel) {
            Some((function, line)) => function.contains(wanted) || line.to_string() == *wanted,
            None => demangle(kernel).contains(wanted),
        };
        self.kernel.as_ref().is_none_or(|wanted| kernels.iter().any(|kernel| fits(wanted, kernel)))
    }

    async fn cases(
        &self,
        executor: &Executor<'_>,
        clang: &Path,
        ptxas: &Path,
        options: &DeviceOptions,
        module: &str,
    ) -> Result<Vec<Case>, CompileError> {
        let toolchain: Toolchain = executor.toolchain(clang, Some(ptxas)).await?;
        let pieces = Program::parse(module).map_err(CompileError::unreadable)?.isolate();
        let texts = pieces.iter().filter(|piece| self.is_wanted(&piece.kernels)).map(|piece| piece.text.as_str());
        let case = async |text: &str| {
            let outcome = executor.compile_piece(&toolchain, options, text, Output::FailingIr).await??;
            let result = result_of(Some(&outcome))?;
            let text = String::from_utf8_lossy(&executor.store().blob(result.output.as_ref()).await?)
                .replace("@__kfarm_", "@symbol_");
            let (options, is_repaired) = (options.clone(), !result.repairs.is_empty());
            Ok::<_, CompileError>((!text.is_empty()).then(|| Case {
                text,
                is_repaired,
                options,
                clang: clang.into(),
                ptxas: ptxas.into(),
            }))
        };
        // Kernels that pass alone may overflow constant memory together, so the whole module comes last.
        let cases =
            futures::future::try_join_all(texts.chain(self.kernel.is_none().then_some(module)).map(case)).await?;
        Ok(cases.into_iter().flatten().collect())
    }
}
