//! `kfarm codegen`: IR in and PTX or a cubin out, as from llc, with the cache, the farm, repairs and ptxas's check.

pub(crate) mod input;
pub(crate) mod tools;

pub use tools::Machine;

use crate::assemble::result_of;
use crate::blame::{Atlas, Blame, Printer};
use crate::farm::Farm;
use crate::link::undefined_message;
use crate::outputs::{self, show};
use crate::session::Session;
use crate::settings::Settings;
use crate::stats::Tally;
use crate::stop::Stop;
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
        let farm = tools.farm(session)?;
        let compiled = session.on_farm(&farm, request.compile(session, &farm, &tools, &module)).await;
        session.record(compiled.as_ref().unwrap_or(&Tally::of_failure()));
        compiled.map(|_| 0)
    })
}

impl Tools {
    pub(crate) fn farm<'a>(&self, session: &'a Session<'a>) -> Result<Farm<'a>, Stop> {
        Farm::new(session, vec![(ToolKind::Clang, self.clang.clone()), (ToolKind::Ptxas, self.ptxas.clone())])
    }
}

impl Request {
    pub(crate) async fn options(
        &self,
        settings: &Settings,
        farm: &Farm<'_>,
        tools: &Tools,
        module: &str,
    ) -> Result<DeviceOptions, Stop> {
        let program = Program::parse(module).map_err(Stop::unreadable)?;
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
            libdevice: farm.library(tools.libdevice.as_deref()).await?,
            ptxas_flags: ptxas_flags.into_iter().map(str::to_owned).collect(),
            repair_rules: settings.repair_rules(),
            as_it_is: true,
            ..DeviceOptions::default()
        })
    }

    async fn compile(
        &self,
        session: &Session<'_>,
        farm: &Farm<'_>,
        tools: &Tools,
        module: &input::Module,
    ) -> Result<Tally, Stop> {
        let toolchain = &farm.toolchain(&tools.clang, Some(&tools.ptxas)).await?;
        let options = &self.options(session.settings, farm, tools, &module.printed).await?;
        let output =
            if self.output.extension().is_some_and(|end| end == "cubin") { Output::Image } else { Output::Ptx };
        let ended = farm.compile_piece(toolchain, options, &module.printed, output).await?;

        let printed = Program::parse(&module.printed).map_err(Stop::unreadable)?;
        // The user's text has the lines, if it is laid out closely enough to LLVM's for kfarm to read.
        let written = module
            .written
            .as_deref()
            .and_then(|text| Program::parse(text).ok())
            .filter(|own| own.kernels() == printed.kernels());
        let printer =
            Printer { file: &self.input, is_the_module: written.is_some(), folder: Path::new(""), colour: false };
        let atlas = &Atlas { program: written.or_else(|| Program::parse(&module.printed).ok()), ..Atlas::default() };
        let outcome = match ended {
            Ok(outcome) => outcome,
            Err(failure) => {
                let undefined =
                    complaint::undefined(&failure.diagnostics).into_iter().filter(|_| failure.causes.is_empty());
                let mut messages: Vec<_> =
                    undefined.map(|symbol| undefined_message(Default::default(), &symbol, "the backend")).collect();
                let whole = Failure { kernels: printed.kernels(), ..failure };
                messages.extend(Blame { farm, toolchain, options, atlas }.errors(&[whole], Some(&printed)).await);
                return Err(Stop::Rejected(printer.print(messages).into()));
            }
        };
        let result = result_of(Some(&outcome))?;
        show(diagnostics::without_colour(result.diagnostics.as_bytes()));
        show(printer.print([atlas.warnings(&result.hazards), atlas.repair_notes(&result.repairs)].concat()));
        let contents = farm.store().blob(result.output.as_ref()).await?;
        let unwritable = |error| {
            Stop::refused(format!("cannot write {}: {error}", self.output.display()), "name another file with -o")
        };
        outputs::write(&self.output, &contents).map_err(unwritable)?;
        Ok(Tally::of_module(&self.input, outcome, printed.kernels()))
    }
}
