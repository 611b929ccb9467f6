//! Device LTO: the program's device code is split, cached and distributed as a source's is, and then linked.

use super::arguments::Arguments;
use super::errors::LinkedObject;
use super::extract::{self, RUNTIME, Target};
use super::inputs::{self, Input};
use super::wrapper::{self, joined, option};
use crate::blame::{self, SourceMap, Blame, Message, Printer};
use crate::command_line::CommandLine;
use crate::executor::Executor;
use crate::kernels::record;
use crate::outputs::show;
use crate::session::Session;
use crate::stats::StatsDelta;
use crate::error::{Fallback, CompileError};
use crate::{assemble, device_code, findings, trace};
use kfarm_agent::ToolKind;
use kfarm_ir::Program;
use kfarm_proto::{DeviceOptions, Failure, KernelReport, ModuleRequest, ModuleResult, ObjectReport};
use kfarm_telemetry::names::ARCHITECTURE;
use kfarm_toolchain::diagnostics::{self, Merger};
use kfarm_toolchain::{Finished, Invocation, Plan, Unit};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn print(messages: Vec<Message>) -> String {
    Printer { file: "device LTO".as_ref(), is_the_module: false, folder: "".as_ref(), colour: false }.print(messages)
}

/// The driver's flags that say where the device's tools and libraries are.
const TOOL_FLAGS: [&str; 3] = ["--libomptarget-nvptx-bc-path=", "--ptxas-path=", "--cuda-path="];

pub(super) struct Lto<'a> {
    pub session: &'a Session<'a>,
    pub command: &'a CommandLine,
    pub wrapper: &'a Invocation,
    /// The wrapper's.
    pub arguments: &'a Arguments,
    pub inputs: &'a [Input],
}

/// One target's code, ready for the host link.
pub(super) struct Linked {
    pub image: Vec<u8>,
    pub kernels: Vec<KernelReport>,
}

impl Lto<'_> {
    /// Those that the user's objects have bitcode for. None means that the link has no device LTO.
    pub fn targets(&self) -> BTreeSet<Target> {
        let of_user = || self.inputs.iter().filter(|input| !input.file.ends_with("libomptarget.devicertl.a"));
        let asks = self.command.values("-foffload-lto").next().is_some();
        // A library such as the GPU's libc is bitcode whatever the program is.
        let has_machine_code = of_user().flat_map(|input| &input.images).any(|image| image.is_elf());
        let counted = of_user().filter(|input| asks || !has_machine_code || input.member.is_none());
        let images = counted.flat_map(|input| &input.images).filter(|image| !image.is_elf());
        let label = |image: &kfarm_image::Image, key| image.property(key).unwrap_or_default().to_owned();
        let mut targets: BTreeSet<_> =
            images.map(|image| Target { triple: label(image, "triple"), architecture: label(image, "arch") }).collect();
        targets.retain(|target| target.triple.starts_with("nvptx64") || target.triple.contains("-linux"));
        if asks && of_user().any(|input| input.is_bitcode) {
            let named = self.command.architectures();
            let triple = crate::codegen::tools::TRIPLE;
            targets.extend(
                named
                    .filter(|name| name.starts_with("sm_"))
                    .map(|name| Target { triple: triple.into(), architecture: name.into() }),
            );
        }
        targets
    }

    /// The inner error is a device link that failed.
    pub async fn run(&self, targets: &BTreeSet<Target>) -> Result<Result<Vec<Linked>, Finished>, CompileError> {
        let (session, clang) = (self.session, self.wrapper.program.with_file_name("clang"));
        let plans = futures::future::try_join_all(targets.iter().map(|target| self.plan(&clang, target)));
        let (modules, units) = futures::try_join!(extract::modules(session, self.wrapper, targets), plans)?;
        let optimiser =
            units[0].clang.canonicalize().map(|clang| clang.with_file_name("opt")).ok().filter(|opt| opt.is_file());
        let optimiser =
            optimiser.ok_or_else(|| CompileError::fallback("missing-tool", "device LTO needs LLVM's opt beside clang"))?;
        let executor = &Executor::new(session, Executor::programs(&units).chain([(ToolKind::Opt, optimiser.clone())]).collect())?;
        let mut objects = Vec::new();
        for input in self.inputs {
            objects.extend(LinkedObject::new(session, &clang, input).await);
        }
        let each = targets.iter().zip(&units).filter_map(|(target, unit)| {
            let (_, module) = modules.iter().find(|(linked, _)| linked == target)?;
            Some(self.compile(executor, unit, &optimiser, module, &objects))
        });
        Ok(session.on_farm(executor, futures::future::try_join_all(each)).await?.into_iter().collect())
    }

    /// How the driver would compile an empty source for the target, at the link's level of optimisation.
    async fn plan(&self, clang: &Path, target: &Target) -> Result<Unit, CompileError> {
        let mut args: Vec<OsString> =
            ["-fopenmp", "-w", "-c", "-x", "c++", "/dev/null", "-o", "/dev/null"].map(Into::into).into();
        args.push(match target.architecture.starts_with("sm_") {
            true => joined("--offload-arch=", &target.architecture),
            false => joined("-fopenmp-targets=", &target.triple),
        });
        args.push(joined("-", option(self.wrapper, "--opt-level=").unwrap_or("O2".as_ref())));
        args.extend(self.wrapper.has("--device-debug").then(|| "-g".into()));
        args.extend(
            self.command
                .stock
                .args
                .iter()
                .filter(|arg| TOOL_FLAGS.iter().any(|start| arg.as_bytes().starts_with(start.as_bytes())))
                .cloned(),
        );
        args.extend(option(self.wrapper, "--cuda-path=").map(|folder| joined("--cuda-path=", folder)));
        for flag in self.wrapper.args.iter().filter_map(|arg| arg.to_str()?.strip_prefix("--ptxas-arg=")) {
            args.extend(["-Xcuda-ptxas".into(), flag.into()]);
        }
        let listing = CommandLine::new(Invocation { program: clang.to_owned(), args }).list(self.session).await?;
        let unit = listing
            .map(|listing| Plan::new(&listing.jobs))
            .transpose()?
            .flatten()
            .and_then(|mut plan| plan.units.pop());
        unit.ok_or_else(|| {
            CompileError::fallback("lto", format!("clang cannot plan a compile for {} {}", target.triple, target.architecture))
        })
    }

    async fn compile(
        &self,
        executor: &Executor<'_>,
        unit: &Unit,
        optimiser: &Path,
        module: &str,
        objects: &[LinkedObject],
    ) -> Result<Result<Linked, Finished>, CompileError> {
        let (session, device) = (self.session, &unit.devices[0]);
        let mut toolchain = executor.toolchain(&unit.clang, device.ptxas.as_ref().map(|ptxas| &*ptxas.program)).await?;
        toolchain.opt = executor.toolchain(optimiser, None).await?.clang;
        let options =
            DeviceOptions { link_time: true, ..device_code::options(session.settings, executor, unit, device).await? };
        let request = ModuleRequest {
            module: Some(executor.store().put_blob(module.to_owned().into()).await?),
            toolchain: Some(toolchain),
            options: Some(options),
            whole: !session.settings.split,
            ..ModuleRequest::default()
        };
        let program = Program::parse(module).map_err(CompileError::unreadable)?;
        let result =
            match trace::about("device code", ARCHITECTURE, device.architecture(), executor.compile_module(&request))
                .await?
            {
                Ok(result) => result,
                Err(failure) => return Err(self.blame(executor, &request, module, &failure, objects).await),
            };
        let files: HashMap<&str, &str> = objects.iter().flat_map(LinkedObject::files).collect();
        self.remark(&result, &files, objects).await;
        let images = assemble::images(executor.store(), device, &result).await?;
        if let Some(lost) = assemble::missing(&images, &program.kernels())?.first() {
            return Err(assemble::missing_entry(device, lost));
        }
        session.record(&StatsDelta::of_link(self.arguments.output(), &result));
        let kernels = record::describe(&result, device.architecture(), &files);
        trace::note_kernels(&kernels, std::slice::from_ref(&result));
        Ok(self.link(&images).await?.map(|image| Linked { image, kernels }))
    }

    async fn blame(
        &self,
        executor: &Executor<'_>,
        request: &ModuleRequest,
        module: &str,
        failure: &Failure,
        objects: &[LinkedObject],
    ) -> CompileError {
        let (toolchain, options) =
            (&request.toolchain.clone().unwrap_or_default(), &request.options.clone().unwrap_or_default());
        let linked = SourceMap { program: Program::parse(module).ok(), ..SourceMap::default() };
        let mut messages = Vec::new();
        for piece in failure.pieces.chunks(1) {
            let errors_by = async |source_map: &SourceMap<'_>| {
                Blame { executor, toolchain, options, source_map }.errors(piece, linked.program.as_ref()).await
            };
            let (mut object, mut source_map) = LinkedObject::holding(self.session, objects, &piece[0].kernels).await;
            // No kernel leads to the source of a piece of variables. The linked module shows which of them is at fault.
            if let Some(program) = linked.program.as_ref().filter(|_| piece[0].kernels.is_empty()) {
                let variable = errors_by(&linked).await.iter().find_map(|message| program.symbol_at(&message.place));
                (object, source_map) = LinkedObject::mentioning(self.session, objects, variable.as_deref()).await;
            }
            messages.extend(LinkedObject::anchored(self.session, object, errors_by(&source_map).await).await);
        }
        let errors = print(messages).into();
        match failure.pieces.iter().any(blame::is_explained) {
            true => CompileError::Rejected(errors),
            false => CompileError::Unexplained { errors, fallback: Fallback::new("compiler-failed", failure) },
        }
    }

    async fn remark(&self, result: &ModuleResult, files: &HashMap<&str, &str>, objects: &[LinkedObject]) {
        let named = SourceMap { program: None, files: files.clone() };
        let mut messages: Vec<Message> = named.repair_notes(&findings::collect(result, |result| &result.repairs));
        for hazard in findings::collect(result, |result| &result.hazards) {
            let (object, source_map) = LinkedObject::holding(self.session, objects, &hazard.kernels).await;
            messages.extend(LinkedObject::anchored(self.session, object, source_map.warnings(&[hazard])).await);
        }
        let mut merger = Merger::default();
        for piece in &result.pieces {
            let said = piece
                .outcome
                .iter()
                .flat_map(|outcome| &outcome.result)
                .map(|result| assemble::restorer(piece)(&result.diagnostics));
            said.for_each(|text| merger.add(&diagnostics::without_colour(text.as_bytes())));
        }
        show(merger.finish());
        if !self.command.stock.has("-w") {
            show(print(messages));
        }
    }

    /// The stock device link of these images alone, with the runtime for the few functions that pieces leave to it.
    async fn link(&self, images: &[kfarm_image::Image]) -> Result<Result<Vec<u8>, Finished>, CompileError> {
        let (folder, kept) = (self.session.folder()?, self.session.folder()?);
        let package = folder.path().join("pieces");
        std::fs::write(&package, kfarm_image::pack(images)).map_err(CompileError::environment("write a temporary file"))?;
        let is_needed = |arg: &&OsString| {
            **arg == joined("-l", RUNTIME)
                || ["--host-triple=", "--cuda-path=", "--opt-level=", "--device-debug", "--sysroot="]
                    .iter()
                    .any(|start| arg.as_bytes().starts_with(start.as_bytes()))
        };
        let mut args: Vec<OsString> = vec!["-o".into(), folder.path().join("program").into(), package.into()];
        args.extend(self.arguments.folders().iter().map(|folder| joined("-L", folder)));
        args.extend(self.wrapper.args.iter().filter(is_needed).cloned());
        // An image for a CPU is a shared library, which may use the host's libraries.
        if images.iter().all(|image| image.property("triple").is_some_and(|triple| triple.contains("-linux"))) {
            let is_library = |file: &PathBuf| {
                inputs::is_shared_library(file) || file.extension().is_some_and(|end| end == "a" || end == "so")
            };
            let mut libraries = self.arguments.files();
            libraries.retain(|file| is_library(file) && !self.inputs.iter().any(|input| input.file == *file));
            // Through `-l:`, since the wrapper passes on no file that is a linker script, as libm.so is.
            for (folder, name) in libraries.iter().filter_map(|file| Some((file.parent()?, file.file_name()?))) {
                args.extend([joined("-L", Path::new(".").join(folder)), joined("-l:", name)]);
            }
        }
        let finished = wrapper::run(
            self.session,
            &Invocation { program: self.wrapper.program.clone(), args },
            images.len(),
            Some(kept.path()),
        )
        .await?;
        if !finished.status.success() {
            return Ok(Err(finished));
        }
        show(&finished.stderr);
        let mut files = std::fs::read_dir(kept.path()).into_iter().flatten().flatten().map(|entry| entry.path());
        let image = files
            .find(|file| file.extension().is_some_and(|end| end == "img"))
            .and_then(|file| std::fs::read(file).ok());
        image.map(Ok).ok_or_else(|| CompileError::unreadable("the device link left no image"))
    }
}

/// So that `kfarm kernels` knows of the program what it does of an object.
pub(super) async fn keep_report(session: &Session<'_>, program: &Path, linked: Vec<Linked>) {
    let report =
        ObjectReport { frontends: None, kernels: linked.into_iter().flat_map(|linked| linked.kernels).collect() };
    if let Some(input) = inputs::read(program).ok().and_then(|mut inputs| inputs.pop()) {
        record::keep(session.cache.as_ref(), &record::key(&input.images), &report).await;
    }
}
