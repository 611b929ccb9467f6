//! The runs of clang, of LTO and of the assembler that a piece may need. Each works on the IR that
//! was last loaded.

use super::linker::Linker;
use crate::tools::Tool;
use crate::workdir::Workdir;
use bstr::ByteVec;
use kfarm_compiler::clang::BACKEND_FLAGS;
use kfarm_compiler::clang::flags::{self, Side};
use kfarm_compiler::{Language, UnknownFlag, complaint};
use kfarm_proto::{ActionResult, DeviceOptions, Failure, Toolchain};
use kfarm_target::nvptx::Features;
use kfarm_target::nvptx::ptxas::Ptxas;
use kfarm_target::{Role, Target};

/// A source that makes no code, and gives no warning about an empty file.
const EMPTY_SOURCE: &[u8] = b"typedef int nothing;\n";

pub(super) const IMAGE: &str = "piece.o";
const ASSEMBLY: &str = "piece.s";
const RUNTIME: &str = "runtime.bc";
const STAGE: &str = "the device backend";

/// What happens to the IR before code is generated from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passes {
    /// Link the maths library and the device runtime, and optimise.
    All,
    /// Link the maths library alone, and optimise.
    WithoutRuntime,
    /// Link the maths library and the device runtime, and do not optimise.
    Libraries,
    /// Link the maths library alone, and do not optimise.
    None,
}

/// The program that runs the optimiser.
enum Optimiser<'a> {
    Clang,
    /// For device LTO in LLVM 19, where the stock link runs the passes itself.
    Opt(&'a Tool),
    Linker(Linker<'a>),
}

pub(super) struct Backend<'a> {
    pub target: Target,
    pub options: &'a DeviceOptions,
    workdir: &'a Workdir<'a>,
    clang: &'a Tool,
    assembler: Option<(Ptxas, &'a Tool)>,
    optimiser: Optimiser<'a>,
    /// The libraries' files in the job's folder, in the order in which they are linked.
    libraries: Vec<&'static str>,
}

fn library_file(target: Target, role: &Role) -> Result<&'static str, Failure> {
    match &target.description().math_library {
        Some(library) if library.role == *role => Ok(library.file_name),
        _ if *role == Role::RUNTIME => Ok(RUNTIME),
        _ => Err(Failure::invalid(format!(
            "the action's target has no library {role}"
        ))),
    }
}

impl<'a> Backend<'a> {
    /// Checks the action's flags, finds its tools, and writes its libraries into the job's folder.
    pub async fn new(
        workdir: &'a Workdir<'a>,
        toolchain: &Toolchain,
        options: &'a DeviceOptions,
    ) -> Result<Self, Failure> {
        flags::check_backend(&options.flags, Side::Device).map_err(Failure::invalid)?;
        let target = options
            .target()
            .ok_or_else(|| Failure::invalid("the action's flags name no target"))?;

        let tools = &workdir.agent.tools;
        let clang = tools.find(&Role::CLANG, toolchain)?;
        let optimiser = if !options.linker_flags.is_empty() {
            Optimiser::Linker(Linker::new(
                workdir,
                toolchain,
                target,
                &options.linker_flags,
            )?)
        } else if options.link_time {
            Optimiser::Opt(tools.find(&Role::OPT, toolchain)?)
        } else {
            Optimiser::Clang
        };
        let mut assembler = None;
        if !options.ptxas_flags.is_empty() {
            let own = target
                .assembler
                .ok_or_else(|| Failure::invalid("the action's target has no assembler"))?;
            own.check_flags(&options.ptxas_flags)
                .map_err(|flag| Failure::invalid(UnknownFlag(flag)))?;
            assembler = Some((own, tools.find(&own.role(), toolchain)?));
        }

        workdir.write("empty", EMPTY_SOURCE)?;
        let mut libraries = Vec::new();
        for (role, digest) in options.libraries_in_order() {
            let file = library_file(target, &role)?;
            workdir.write_blob(file, Some(digest)).await?;
            libraries.push(file);
        }
        Ok(Self {
            target,
            options,
            workdir,
            clang,
            assembler,
            optimiser,
            libraries,
        })
    }

    pub fn features(&self) -> Features {
        Features::of_flags(&self.options.flags)
    }

    /// Every file that the job may leave beside its output.
    pub fn temporary_files(&self) -> Vec<&'static str> {
        [
            &[
                "piece.ll",
                "piece.bc",
                "linked.bc",
                "out.ll",
                "optimised.bc",
                "empty",
                ASSEMBLY,
            ],
            &self.libraries[..],
        ]
        .concat()
    }

    /// The text that the assembler was last given. It is empty for a target without an assembler.
    pub fn assembly(&self) -> Result<String, Failure> {
        if self.target.assembler.is_none() {
            return Ok(String::new());
        }
        Ok(self.workdir.read(ASSEMBLY)?.into_string_lossy())
    }

    /// Turns the text into bitcode for the steps that follow, with LLVM's verifier on.
    pub async fn load(&self, text: &str) -> Result<(), Failure> {
        self.workdir.write("piece.ll", text.as_bytes())?;
        let mut args = vec!["-cc1", "-triple", self.options.values_of("-triple")[0]];
        args.extend(["-emit-llvm-bc", "-disable-llvm-passes", "-o", "piece.bc"]);
        args.extend(["-x", "ir", "piece.ll"]);
        let diagnostics = self
            .workdir
            .run("LLVM's check of a piece", self.clang, &args)
            .await?;

        // LLVM drops invalid debug info with no more than a warning. Other text may come from a
        // library that the site preloads.
        if diagnostics.contains("warning: ") || diagnostics.contains("error: ") {
            return Err(Failure {
                diagnostics,
                ..Failure::compiler("LLVM found fault with a piece")
            });
        }
        Ok(())
    }

    /// Writes the image, and has the target's assembler verify the code if there is one.
    pub async fn compile(&self, passes: Passes) -> Result<ActionResult, Failure> {
        let output = if self.target.assembler.is_some() {
            ["-S", "-o", ASSEMBLY]
        } else {
            ["-emit-obj", "-o", IMAGE]
        };
        let generated = if self.options.as_it_is {
            let args = [&self.flags(passes)[..], &output, &["-x", "ir", "piece.bc"]].concat();
            self.workdir.run(STAGE, self.clang, &args).await
        } else if let (Optimiser::Linker(linker), Passes::All) = (&self.optimiser, passes) {
            self.generate_with(linker, output[2]).await
        } else {
            self.optimise(passes, output).await
        };
        let diagnostics = generated.map_err(|failure| Failure {
            place: complaint::place(&failure.diagnostics),
            ..failure
        })?;

        if let Some(warning) = self
            .target
            .fatal_warnings
            .iter()
            .find(|part| diagnostics.contains(**part))
        {
            return Err(Failure {
                diagnostics: diagnostics.replace("warning: ", "error: "),
                ..Failure::compiler(format!("{STAGE} warned of a {warning}"))
            });
        }

        let mut result = ActionResult {
            diagnostics,
            ..ActionResult::default()
        };

        if let Some((assembler, tool)) = self.assembler {
            self.assemble(assembler, tool, &mut result).await?;
        }
        Ok(result)
    }

    async fn generate_with(&self, linker: &Linker<'_>, output: &str) -> Result<String, Failure> {
        if self.options.link_time {
            return linker
                .generate_code(&self.linker_inputs("piece.bc", Passes::All), output)
                .await;
        }
        let warnings = self
            .run_device_job(
                "piece.bc",
                Passes::All,
                ["-emit-llvm-bc", "-o", "linked.bc"],
            )
            .await?;
        Ok(warnings + &linker.generate_code(&["linked.bc"], output).await?)
    }

    /// Writes optimised IR in the image's place, and returns the warnings. `form` is the flag for text or for bitcode.
    pub async fn optimise_for_lto(&self, form: &str) -> Result<String, Failure> {
        self.optimise(Passes::All, [form, "-o", IMAGE]).await
    }

    /// The IR that instruction selection would get.
    pub async fn print(&self, passes: Passes) -> Result<String, Failure> {
        self.optimise(passes, ["-emit-llvm", "-o", "out.ll"])
            .await?;
        Ok(self.workdir.read("out.ll")?.into_string_lossy())
    }

    fn flags(&self, passes: Passes) -> Vec<&str> {
        let mut args = BACKEND_FLAGS.to_vec();
        args.extend(self.options.flags.iter().map(String::as_str));
        if matches!(passes, Passes::None | Passes::Libraries) || self.options.as_it_is {
            args.push("-disable-llvm-passes");
        }
        args
    }

    fn linker_inputs(&self, piece: &'static str, passes: Passes) -> Vec<&'static str> {
        if passes == Passes::All && self.libraries.contains(&RUNTIME) {
            vec![piece, RUNTIME]
        } else {
            vec![piece]
        }
    }

    /// Runs the passes, writes `output`, and returns the warnings.
    async fn optimise(&self, passes: Passes, output: [&str; 3]) -> Result<String, Failure> {
        match (&self.optimiser, passes) {
            (Optimiser::Opt(opt), Passes::All) => {
                self.run_opt(opt, Passes::Libraries, output).await
            }
            (Optimiser::Opt(opt), Passes::WithoutRuntime) => {
                self.run_opt(opt, Passes::None, output).await
            }
            (Optimiser::Linker(linker), Passes::All | Passes::WithoutRuntime) => {
                self.run_linker(linker, passes, output).await
            }
            // Only the linker can read a runtime that is an archive.
            (Optimiser::Linker(_), _) => {
                self.run_device_job("piece.bc", Passes::None, output).await
            }
            _ => self.run_device_job("piece.bc", passes, output).await,
        }
    }

    /// A repair may have added calls to the maths library, which clang links in first.
    async fn run_linker(
        &self,
        linker: &Linker<'_>,
        passes: Passes,
        output: [&str; 3],
    ) -> Result<String, Failure> {
        let mut diagnostics = self
            .run_device_job(
                "piece.bc",
                Passes::None,
                ["-emit-llvm-bc", "-o", "linked.bc"],
            )
            .await?;
        diagnostics += &linker
            .optimise(&self.linker_inputs("linked.bc", passes), "optimised.bc")
            .await?;
        Ok(diagnostics
            + &self
                .run_device_job("optimised.bc", Passes::None, output)
                .await?)
    }

    /// Clang has no way to run the passes of LTO, so it only links before `opt`, and generates code
    /// after it.
    async fn run_opt(
        &self,
        opt: &Tool,
        linking: Passes,
        output: [&str; 3],
    ) -> Result<String, Failure> {
        let mut diagnostics = self
            .run_device_job("piece.bc", linking, ["-emit-llvm-bc", "-o", "linked.bc"])
            .await?;

        let level = self.options.level();
        let cpu = format!("-mcpu={}", self.options.values_of("-target-cpu").join(","));
        let features = format!(
            "-mattr={}",
            self.options.values_of("-target-feature").join(",")
        );
        let pipeline = format!("-passes=lto<O{level}>");
        let args = [
            cpu.as_str(),
            &features,
            &pipeline,
            "linked.bc",
            "-o",
            "linked.bc",
        ];
        diagnostics += &self.workdir.run("the device optimiser", opt, &args).await?;

        Ok(diagnostics
            + &self
                .run_device_job("linked.bc", Passes::None, output)
                .await?)
    }

    /// Runs the stock device job on an empty source, with the piece linked in. `-x ir` would ignore
    /// the language options, and so change the code under `-ffast-math` and `-ffp-contract=fast`.
    async fn run_device_job(
        &self,
        input: &str,
        passes: Passes,
        output: [&str; 3],
    ) -> Result<String, Failure> {
        let language = match Language::of_message(self.options.language()) {
            Some(language) => language,
            None if self.options.as_it_is => Language::C,
            None => return Err(Failure::invalid("the action names no language")),
        };
        let mut args = self.flags(passes);
        args.extend(["-mlink-bitcode-file", input]);
        for &library in &self.libraries {
            if library != RUNTIME || matches!(passes, Passes::All | Passes::Libraries) {
                args.extend(["-mlink-builtin-bitcode", library]);
            }
        }
        args.extend(output);
        args.extend(["-x", language.name(), "empty"]);
        self.workdir.run(STAGE, self.clang, &args).await
    }

    async fn assemble(
        &self,
        assembler: Ptxas,
        tool: &Tool,
        result: &mut ActionResult,
    ) -> Result<(), Failure> {
        let text = assembler.prepare(&self.assembly()?);
        self.workdir.write(ASSEMBLY, text.as_bytes())?;

        let flags = &self.options.ptxas_flags;
        let args = assembler.arguments(flags, ASSEMBLY, IMAGE);
        let output = match self.workdir.run(assembler.role().name(), tool, &args).await {
            Ok(output) => output,
            Err(failure) => {
                let (diagnostics, place) = assembler.errors(&failure.diagnostics, &text);
                return Err(Failure {
                    diagnostics,
                    place: place.unwrap_or_default(),
                    ..failure
                });
            }
        };

        result
            .kernels
            .extend(assembler.usage(&output).into_iter().map(Into::into));
        result.diagnostics += &assembler.warnings(flags, &output);

        Ok(())
    }
}
