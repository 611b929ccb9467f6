//! Compiles one file of IR.

use super::input::{self, Input};
use super::tools::{Machine, Tools};
use crate::output;
use kfarm_compiler::{complaint, diagnostics};
use kfarm_ir::{Place, Program};
use kfarm_launcher::WorkError;
use kfarm_launcher::blame::{self, Blame, Printer, SourceMap};
use kfarm_launcher::console::show;
use kfarm_launcher::device_backend::{self, Backend};
use kfarm_launcher::{CompileError, Executor, Session, StatsDelta};
use kfarm_proto::{DeviceOptions, Failure, Output};
use kfarm_settings::Settings;
use kfarm_target::nvptx::LIBDEVICE;
use kfarm_telemetry::OrLog;
use std::path::PathBuf;

pub struct Request {
    pub input: PathBuf,
    /// The output is a cubin if its name ends in `.cubin`, and else PTX. `-` is standard output.
    pub output: PathBuf,
    pub machine: Machine,
    /// The level of optimisation, from 0 to 3.
    pub level: u8,
    /// Leave the cubin for nvlink to link, even if it could be loaded as it is.
    pub relocatable: bool,
}

/// Returns the exit status.
pub fn run(settings: &Settings, request: &Request) -> u8 {
    Session::command(settings, async |session| {
        let tools = request.machine.tools(session).await?;
        let input = input::load(session, &tools, &request.input).await?;
        let executor = Executor::new(session, tools.programs())?;
        let compiled = executor
            .run(request.compile(&executor, &tools, &input))
            .await;
        session.record(compiled.as_ref().unwrap_or(&StatsDelta::of_failure()));
        compiled.map(|_| 0)
    })
}

impl Request {
    pub(crate) async fn backend(
        &self,
        executor: &Executor<'_>,
        tools: &Tools,
        module: &str,
    ) -> Result<Backend, CompileError> {
        let mut flags = tools.flags.clone();
        flags.push(format!("-O{}", self.level));
        let options = DeviceOptions {
            flags,
            ptxas_flags: self.ptxas_flags(module)?,
            as_it_is: true,
            ..DeviceOptions::default()
        };
        let libraries = Vec::from_iter(tools.libdevice.as_deref().map(|path| (LIBDEVICE, path)));
        Backend::new(executor, &tools.programs(), &libraries, options).await
    }

    fn ptxas_flags(&self, module: &str) -> Result<Vec<String>, CompileError> {
        let mut flags = vec!["-m64", "--gpu-name", &self.machine.architecture];
        if module.contains("emissionKind: FullDebug") {
            flags.extend(["-O0", "-g"]);
        } else {
            flags.push(if self.level == 0 { "-O0" } else { "-O3" });
            if module.contains("emissionKind: ") {
                flags.push("-lineinfo");
            }
        }
        // Without `-c`, ptxas also checks the limits that nvlink would. But it then needs every
        // symbol, and keeps only kernels.
        let program = Program::parse(module).map_err(CompileError::unreadable)?;
        if self.relocatable || program.kernels().is_empty() || !program.externals().is_empty() {
            flags.push("-c");
        }
        Ok(flags.into_iter().map(str::to_owned).collect())
    }

    async fn compile(
        &self,
        executor: &Executor<'_>,
        tools: &Tools,
        input: &Input,
    ) -> Result<StatsDelta, CompileError> {
        let backend = self.backend(executor, tools, &input.printed).await?;
        let printed = Program::parse(&input.printed).map_err(CompileError::unreadable)?;
        let wants_cubin = self
            .output
            .extension()
            .is_some_and(|extension| extension == "cubin");
        let kind = if wants_cubin {
            Output::Image
        } else {
            Output::Ptx
        };
        let ended =
            device_backend::whole(executor, &backend, &input.printed, printed.kernels(), kind)
                .await;

        let written = as_written(input, &printed);
        let printer = Printer {
            is_the_module: written.is_some(),
            ..Printer::new(&self.input)
        };
        let source_map = &SourceMap::new(written.or(Some(&input.printed)), Default::default());
        let code = match ended {
            Ok(code) => code,
            Err(WorkError::Other(error)) => return Err(error),
            Err(WorkError::Own(failure)) => {
                let blame = Blame {
                    executor,
                    backend: &backend,
                    source_map,
                };
                return Err(explain(&blame, failure, &printed, &printer).await);
            }
        };
        let piece = &code.pieces[0];
        show(diagnostics::without_colour(
            piece.result.diagnostics.as_bytes(),
        ));
        let mut messages = source_map.warnings(&code.hazards());
        messages.extend(source_map.repair_notes(&code.repairs()));
        show(printer.print(messages));
        output::write(&self.output, &piece.contents)?;
        Ok(StatsDelta::of_compile(&self.input, &[code]))
    }
}

/// The user's own text, which has the lines to point at. That is `None` unless it is laid out
/// closely enough to LLVM's for kfarm to read.
fn as_written<'a>(input: &'a Input, printed: &Program<'_>) -> Option<&'a str> {
    let text = input.written.as_deref()?;
    let program = Program::parse(text).or_log("messages will lack the input's lines")?;
    (program.kernels() == printed.kernels()).then_some(text)
}

async fn explain(
    blame: &Blame<'_>,
    failure: Failure,
    module: &Program<'_>,
    printer: &Printer<'_>,
) -> CompileError {
    let mut messages = Vec::new();
    if failure.causes.is_empty() {
        for symbol in complaint::undefined(&failure.diagnostics) {
            messages.push(blame::undefined_symbol(
                Place::default(),
                &symbol,
                "the backend",
            ));
        }
    }
    let whole = Failure {
        kernels: module.kernels(),
        ..failure
    };
    messages.extend(blame.errors(&[whole], Some(module)).await);
    CompileError::Rejected(printer.print(messages).into())
}
