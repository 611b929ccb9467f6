//! `kfarm codegen`: IR in and PTX or a cubin out, as from llc, with the cache, the farm, repairs and ptxas's check.

pub(crate) mod input;
pub(crate) mod tools;

pub use tools::Machine;

use crate::assemble::result_of;
use crate::blame::{SourceMap, Blame, Printer};
use crate::executor::Executor;
use crate::link::undefined_message;
use crate::outputs::{self, show};
use crate::session::Session;
use crate::settings::Settings;
use crate::stats::StatsDelta;
use crate::error::CompileError;
use kfarm_agent::ToolKind;
use kfarm_ir::Program;
use kfarm_proto::{DeviceOptions, Failure, Output};
use kfarm_toolchain::{complaint, diagnostics};
use std::path::{Path, PathBuf};
use tools::Tools;

pub struct Request {
    pub input: PathBuf,
    /// A cubin if its name ends in `.cubin`, and else PTX. `-` is standard output.
    pub output: PathBuf,
    pub machine: Machine,
    /// 0 to 3.
    pub level: u8,
    /// Leave the cubin for nvlink to link, even if it could be loaded as it is.
    pub relocatable: bool,
}

/// Returns the exit status.
pub fn run(settings: &Settings, request: &Request) -> u8 {
    Session::command(settings, async |session| {
        let tools = request.machine.tools(session).await?;
        let module = input::load(session, &tools, &request.input).await?;
        let executor = tools.executor(session)?;
        let compiled = session.on_farm(&executor, request.compile(session, &executor, &tools, &module)).await;
        session.record(compiled.as_ref().unwrap_or(&StatsDelta::of_failure()));
        compiled.map(|_| 0)
    })
}

impl Tools {
    pub(crate) fn executor<'a>(&self, session: &'a Session<'a>) -> Result<Executor<'a>, CompileError> {
        Executor::new(session, vec![(ToolKind::Clang, self.clang.clone()), (ToolKind::Ptxas, self.ptxas.clone())])
    }
}

impl Request {
    pub(crate) async fn options(
        &self,
        settings: &Settings,
        executor: &Executor<'_>,
        tools: &Tools,
        module: &str,
    ) -> Result<DeviceOptions, CompileError> {
        let program = Program::parse(module).map_err(CompileError::unreadable)?;
        // Without `-c` ptxas also checks the limits that nvlink would, but needs every symbol and keeps only kernels.
        let relocatable = self.relocatable || program.kernels().is_empty() || !program.externals().is_empty();
        let level = format!("-O{}", self.level);
        let mut ptxas_flags = vec!["-m64", "--gpu-name", &self.machine.architecture];
        ptxas_flags.extend(if module.contains("emissionKind: FullDebug") {
            vec!["-O0", "-g"]
        } else {
            vec![if self.level == 0 { "-O0" } else { "-O3" }]
        });
        ptxas_flags.extend((!ptxas_flags.contains(&"-g") && module.contains("emissionKind: ")).then_some("-lineinfo"));
        ptxas_flags.extend(relocatable.then_some("-c"));
        Ok(DeviceOptions {
            flags: tools.flags.iter().cloned().chain([level]).collect(),
            libdevice: executor.library(tools.libdevice.as_deref()).await?,
            ptxas_flags: ptxas_flags.into_iter().map(str::to_owned).collect(),
            repair_rules: settings.repair_rules(),
            as_it_is: true,
            ..DeviceOptions::default()
        })
    }

    async fn compile(
        &self,
        session: &Session<'_>,
        executor: &Executor<'_>,
        tools: &Tools,
        module: &input::Module,
    ) -> Result<StatsDelta, CompileError> {
        let toolchain = &executor.toolchain(&tools.clang, Some(&tools.ptxas)).await?;
        let options = &self.options(session.settings, executor, tools, &module.printed).await?;
        let output =
            if self.output.extension().is_some_and(|end| end == "cubin") { Output::Image } else { Output::Ptx };
        let ended = executor.compile_piece(toolchain, options, &module.printed, output).await?;

        let printed = Program::parse(&module.printed).map_err(CompileError::unreadable)?;
        // The user's text has the lines, if it is laid out closely enough to LLVM's for kfarm to read.
        let written = module
            .written
            .as_deref()
            .and_then(|text| Program::parse(text).ok())
            .filter(|own| own.kernels() == printed.kernels());
        let printer =
            Printer { file: &self.input, is_the_module: written.is_some(), folder: Path::new(""), colour: false };
        let source_map = &SourceMap { program: written.or_else(|| Program::parse(&module.printed).ok()), ..SourceMap::default() };
        let outcome = match ended {
            Ok(outcome) => outcome,
            Err(failure) => {
                let undefined =
                    complaint::undefined(&failure.diagnostics).into_iter().filter(|_| failure.causes.is_empty());
                let mut messages: Vec<_> =
                    undefined.map(|symbol| undefined_message(Default::default(), &symbol, "the backend")).collect();
                let whole = Failure { kernels: printed.kernels(), ..failure };
                messages.extend(Blame { executor, toolchain, options, source_map }.errors(&[whole], Some(&printed)).await);
                return Err(CompileError::Rejected(printer.print(messages).into()));
            }
        };
        let result = result_of(Some(&outcome))?;
        show(diagnostics::without_colour(result.diagnostics.as_bytes()));
        show(printer.print([source_map.warnings(&result.hazards), source_map.repair_notes(&result.repairs)].concat()));
        let contents = executor.store().blob(result.output.as_ref()).await?;
        let unwritable = |error| {
            CompileError::refused(format!("cannot write {}: {error}", self.output.display()), "name another file with -o")
        };
        outputs::write(&self.output, &contents).map_err(unwritable)?;
        Ok(StatsDelta::of_module(&self.input, outcome, printed.kernels()))
    }
}
