//! The runs of clang and ptxas that a piece may need. Each works on the IR that was last assembled.

use crate::tools::Tool;
use crate::workdir::{BACKEND_FLAGS, Workdir, disk_failure};
use kfarm_ir::Target;
use kfarm_proto::{ActionResult, Check, DeviceOptions, Failure, FailureKind, KernelUsage, Language, Toolchain};
use kfarm_toolchain::flags::{self, Side};
use kfarm_toolchain::{complaint, ptx, ptxas};

/// Makes no code, and gives no warning about an empty file.
const EMPTY_SOURCE: &[u8] = b"typedef int nothing;\n";

/// LLVM excuses libdevice's odd target only in a file of this name.
const LIBDEVICE: &str = "libdevice.10.bc";
const RUNTIME: &str = "runtime.bc";

/// All that a job may leave beside its output.
pub(super) const FILES: [&str; 8] =
    ["piece.ll", "piece.bc", "linked.bc", "piece.s", "out.ll", "empty", LIBDEVICE, RUNTIME];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passes {
    /// Link the libraries and optimise, unless the action says not to.
    All,
    /// Likewise, but leave the device runtime out.
    WithoutRuntime,
    /// Link the libraries, and do not optimise.
    Libraries,
    /// Link libdevice, and do not optimise.
    None,
}

pub(super) struct Backend<'a> {
    workdir: &'a Workdir<'a>,
    pub options: &'a DeviceOptions,
    clang: &'a Tool,
    ptxas: Option<&'a Tool>,
    opt: Option<&'a Tool>,
}

impl<'a> Backend<'a> {
    pub async fn new(
        workdir: &'a Workdir<'a>,
        toolchain: &Toolchain,
        options: &'a DeviceOptions,
    ) -> Result<Self, Failure> {
        flags::check_backend(&options.flags, Side::Device).map_err(Failure::invalid)?;
        ptxas::check_flags(&options.ptxas_flags).map_err(Failure::invalid)?;
        let tools = &workdir.agent.tools;
        let clang = tools.find("clang", toolchain.clang.as_ref())?;
        let ptxas = (!options.ptxas_flags.is_empty()).then(|| tools.find("ptxas", toolchain.ptxas.as_ref()));
        let opt = options.link_time.then(|| tools.find("opt", toolchain.opt.as_ref()));
        workdir.write("empty", EMPTY_SOURCE)?;
        for (name, digest) in [(LIBDEVICE, &options.libdevice), (RUNTIME, &options.runtime)] {
            if digest.is_some() {
                workdir.write_blob(name, digest.as_ref()).await?;
            }
        }
        Ok(Self { workdir, options, clang, ptxas: ptxas.transpose()?, opt: opt.transpose()? })
    }

    pub fn is_for_gpu(&self) -> bool {
        self.ptxas.is_some()
    }

    fn values(&self, flag: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.options.flags.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].as_str())
    }

    pub fn target(&self) -> Target {
        let number = |flag, prefix| {
            let found = self.values(flag).rev().find_map(|value| value.strip_prefix(prefix));
            found.and_then(|digits: &str| digits.trim_end_matches(char::is_alphabetic).parse().ok()).unwrap_or(0)
        };
        Target { sm: number("-target-cpu", "sm_"), ptx: number("-target-feature", "+ptx") }
    }

    pub fn read(&self, name: &str) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&std::fs::read(self.workdir.path().join(name)).map_err(disk_failure)?).into_owned())
    }

    /// Turns the text into bitcode, with LLVM's verifier on.
    pub async fn assemble(&self, text: &str) -> Result<(), Failure> {
        self.workdir.write("piece.ll", text.as_bytes())?;
        let triple =
            self.values("-triple").next().ok_or_else(|| Failure::invalid("the action's flags name no target"))?;
        let args = [
            "-cc1",
            "-triple",
            triple,
            "-emit-llvm-bc",
            "-disable-llvm-passes",
            "-o",
            "piece.bc",
            "-x",
            "ir",
            "piece.ll",
        ];
        let diagnostics = self.workdir.run("LLVM's check of a piece", self.clang, &args).await?;
        // LLVM drops invalid debug info with no more than a warning.
        if !diagnostics.is_empty() {
            return Err(Failure {
                diagnostics,
                ..Failure::new(FailureKind::Compiler, "LLVM found fault with a piece")
            });
        }
        Ok(())
    }

    /// Runs the stock device job on an empty source, with the piece linked in. `-x ir` would ignore the language
    /// options, and so change the code under `-ffast-math` and `-ffp-contract=fast`.
    async fn link(&self, input: &str, passes: Passes, output: [&str; 3]) -> Result<String, Failure> {
        let language = match self.options.language() {
            Language::C => "c",
            Language::Cxx => "c++",
            Language::Unspecified if self.options.as_it_is => "c",
            Language::Unspecified => return Err(Failure::invalid("the action names no language")),
        };
        let mut args = self.flags(passes);
        args.extend(["-mlink-bitcode-file", input]);
        let runtime = self
            .options
            .runtime
            .as_ref()
            .filter(|_| matches!(passes, Passes::All | Passes::Libraries))
            .map(|_| RUNTIME);
        let libraries = self.options.libdevice.as_ref().map(|_| LIBDEVICE).into_iter().chain(runtime);
        args.extend(libraries.flat_map(|name| ["-mlink-builtin-bitcode", name]));
        args.extend(output.into_iter().chain(["-x", language, "empty"]));
        self.workdir.run("the device backend", self.clang, &args).await
    }

    /// Clang has no way to run the passes of LTO, so for those it only links before `opt` and generates code after.
    async fn run(&self, passes: Passes, output: [&str; 3]) -> Result<String, Failure> {
        let (opt, linking) = match (self.opt, passes) {
            (Some(opt), Passes::All) => (opt, Passes::Libraries),
            (Some(opt), Passes::WithoutRuntime) => (opt, Passes::None),
            _ => return self.link("piece.bc", passes, output).await,
        };
        let mut diagnostics = self.link("piece.bc", linking, ["-emit-llvm-bc", "-o", "linked.bc"]).await?;
        let level = self.options.flags.iter().rev().find_map(|flag| flag.strip_prefix("-O")).unwrap_or("0");
        let machine = [("-mcpu=", "-target-cpu"), ("-mattr=", "-target-feature")];
        let mut args =
            machine.map(|(own, clangs)| own.to_owned() + &self.values(clangs).collect::<Vec<_>>().join(",")).to_vec();
        args.extend([&format!("-passes=lto<O{level}>"), "linked.bc", "-o", "linked.bc"].map(str::to_owned));
        diagnostics += &self
            .workdir
            .run("the device optimiser", opt, &args.iter().map(String::as_str).collect::<Vec<_>>())
            .await?;
        Ok(diagnostics + &self.link("linked.bc", Passes::None, output).await?)
    }

    /// Leaves it in `piece.o`, and returns the warnings.
    pub async fn bitcode(&self) -> Result<String, Failure> {
        self.run(Passes::All, ["-emit-llvm-bc", "-o", "piece.o"]).await
    }

    fn flags(&self, passes: Passes) -> Vec<&str> {
        let mut args = BACKEND_FLAGS.to_vec();
        args.extend(self.options.flags.iter().map(String::as_str));
        args.extend(
            (matches!(passes, Passes::None | Passes::Libraries) || self.options.as_it_is)
                .then_some("-disable-llvm-passes"),
        );
        args
    }

    /// The IR that instruction selection would get.
    pub async fn print(&self, passes: Passes) -> Result<String, Failure> {
        self.run(passes, ["-emit-llvm", "-o", "out.ll"]).await?;
        self.read("out.ll")
    }

    /// Leaves the image in `piece.o`, and any PTX in `piece.s`.
    pub async fn compile(&self, passes: Passes) -> Result<ActionResult, Failure> {
        let output = if self.is_for_gpu() { ["-S", "-o", "piece.s"] } else { ["-emit-obj", "-o", "piece.o"] };
        let generated = if self.options.as_it_is {
            let args = [&self.flags(passes)[..], &output, &["-x", "ir", "piece.bc"]].concat();
            self.workdir.run("the device backend", self.clang, &args).await
        } else {
            self.run(passes, output).await
        };
        let placed = |failure: Failure| Failure { place: complaint::place(&failure.diagnostics), ..failure };
        let mut result = ActionResult { diagnostics: generated.map_err(placed)?, ..ActionResult::default() };
        result.push_checks(Check::Ir);
        if let Some(ptxas) = self.ptxas {
            self.verify(ptxas, &mut result).await?;
        }
        Ok(result)
    }

    async fn verify(&self, ptxas: &Tool, result: &mut ActionResult) -> Result<(), Failure> {
        let text = ptx::restore_structor_kernels(ptx::order_variables(&self.read("piece.s")?));
        self.workdir.write("piece.s", text.as_bytes())?;
        let flags = &self.options.ptxas_flags;
        let asked_for_report = ptxas::is_verbose(flags);
        let mut args: Vec<&str> = flags.iter().map(String::as_str).collect();
        args.extend((!asked_for_report).then_some("-v"));
        args.extend(["--output-file", "piece.o", "piece.s"]);
        let output = self.workdir.run("ptxas", ptxas, &args).await.map_err(|failure| Failure {
            place: complaint::place_in_ptx(&failure.diagnostics, &text),
            diagnostics: ptxas::without_report(&failure.diagnostics),
            ..failure
        })?;
        let describe = |usage: ptxas::Usage| KernelUsage {
            name: usage.kernel,
            registers: usage.registers,
            stack_bytes: usage.stack_bytes,
            spill_store_bytes: usage.spill_store_bytes,
            spill_load_bytes: usage.spill_load_bytes,
            shared_bytes: usage.shared_bytes,
        };
        result.kernels = ptxas::usage(&output).into_iter().map(describe).collect();
        result.diagnostics += &if asked_for_report { output } else { ptxas::without_report(&output) };
        result.push_checks(Check::Ptxas);
        Ok(())
    }
}
