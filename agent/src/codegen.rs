//! Compiles a piece to PTX and has ptxas verify it, or compiles it to an object for a CPU target.

use crate::tools::Tool;
use crate::workdir::{BACKEND_FLAGS, Workdir, disk_failure};
use kfarm_proto::{
    ActionResult, Check, Codegen, DeviceOptions, Failure, FailureKind, KernelUsage, Language, Toolchain,
};
use kfarm_toolchain::flags::{self, Side};
use kfarm_toolchain::{ptx, ptxas};

/// Makes no code, and gives no warning about an empty file.
const EMPTY_SOURCE: &[u8] = b"typedef int nothing;\n";

pub(crate) async fn run(workdir: &Workdir<'_>, toolchain: &Toolchain, job: &Codegen) -> Result<ActionResult, Failure> {
    let options = job.options.as_ref().ok_or_else(|| Failure::invalid("the action has no options"))?;
    flags::check_backend(&options.flags, Side::Device).map_err(Failure::invalid)?;
    ptxas::check_flags(&options.ptxas_flags).map_err(Failure::invalid)?;
    let clang = workdir.agent.tools.find("clang", toolchain.clang.as_ref())?;

    workdir.write_blob("piece.ll", job.piece.as_ref()).await?;
    workdir.write("empty", EMPTY_SOURCE)?;
    let mut libraries = Vec::new();
    // LLVM excuses libdevice's odd target only in a file of this name.
    for (name, digest) in [("libdevice.10.bc", &options.libdevice), ("runtime.bc", &options.runtime)] {
        if digest.is_some() {
            workdir.write_blob(name, digest.as_ref()).await?;
            libraries.push(name);
        }
    }

    assemble(workdir, clang, options).await?;
    let diagnostics = generate(workdir, clang, options, &libraries).await?;
    let mut result = ActionResult { diagnostics, checks: vec![Check::Ir.into()], ..ActionResult::default() };
    if !options.ptxas_flags.is_empty() {
        verify(
            workdir,
            workdir.agent.tools.find("ptxas", toolchain.ptxas.as_ref())?,
            &options.ptxas_flags,
            &mut result,
        )
        .await?;
    }
    let mut expected = vec!["piece.ll", "piece.bc", "piece.s", "empty"];
    expected.extend(libraries);
    let (output, symbols) = workdir.output("piece.o", &expected).await?;
    result.push_checks(Check::Elf);
    if let Some(gpu) =
        workdir.agent.gpu.as_ref().filter(|gpu| symbols.undefined.is_empty() && gpu.runs(&options.ptxas_flags))
    {
        let kernels = result.kernels.iter().map(|kernel| kernel.name.clone()).collect();
        if gpu.finds(workdir.store.blob(Some(&output)).await?, kernels).await? {
            result.push_checks(Check::GpuLoad);
        }
    }
    Ok(ActionResult { output: Some(output), undefined_symbols: symbols.undefined, ..result })
}

/// Turns the piece into bitcode, with LLVM's verifier on.
async fn assemble(workdir: &Workdir<'_>, clang: &Tool, options: &DeviceOptions) -> Result<(), Failure> {
    let triple = options.flags.windows(2).find(|pair| pair[0] == "-triple");
    let triple = &triple.ok_or_else(|| Failure::invalid("the action's flags name no target"))?[1];
    let args =
        ["-cc1", "-triple", triple, "-emit-llvm-bc", "-disable-llvm-passes", "-o", "piece.bc", "-x", "ir", "piece.ll"];
    let diagnostics = workdir.run("LLVM's check of a piece", clang, &args).await?;
    // LLVM drops invalid debug info with no more than a warning.
    if !diagnostics.is_empty() {
        return Err(Failure { diagnostics, ..Failure::new(FailureKind::Compiler, "LLVM found fault with a piece") });
    }
    Ok(())
}

/// Runs the stock device job on an empty source, with the piece linked in. `-x ir` would ignore the language
/// options, and so change the code under `-ffast-math` and `-ffp-contract=fast`.
async fn generate(
    workdir: &Workdir<'_>,
    clang: &Tool,
    options: &DeviceOptions,
    libraries: &[&str],
) -> Result<String, Failure> {
    let language = match options.language() {
        Language::C => "c",
        Language::Cxx => "c++",
        Language::Unspecified => return Err(Failure::invalid("the action names no language")),
    };
    let mut args = BACKEND_FLAGS.to_vec();
    args.extend(options.flags.iter().map(String::as_str));
    args.extend(["-mlink-bitcode-file", "piece.bc"]);
    args.extend(libraries.iter().flat_map(|name| ["-mlink-builtin-bitcode", name]));
    args.extend(if options.ptxas_flags.is_empty() { ["-emit-obj", "-o", "piece.o"] } else { ["-S", "-o", "piece.s"] });
    args.extend(["-x", language, "empty"]);
    workdir.run("the device backend", clang, &args).await
}

async fn verify(
    workdir: &Workdir<'_>,
    ptxas: &Tool,
    flags: &[String],
    result: &mut ActionResult,
) -> Result<(), Failure> {
    let generated = std::fs::read(workdir.path().join("piece.s")).map_err(disk_failure)?;
    workdir.write("piece.s", ptx::order_variables(&String::from_utf8_lossy(&generated)).as_bytes())?;
    let asked_for_report = ptxas::is_verbose(flags);
    let mut args: Vec<&str> = flags.iter().map(String::as_str).collect();
    args.extend((!asked_for_report).then_some("-v"));
    args.extend(["--output-file", "piece.o", "piece.s"]);
    let output = workdir.run("ptxas", ptxas, &args).await?;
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
