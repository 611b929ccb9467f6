//! Compiles a host module, with a stub where the offload package will go.

use crate::workdir::Workdir;
use kfarm_compiler::clang::BACKEND_FLAGS;
use kfarm_compiler::clang::flags::{self, Side};
use kfarm_proto::{ActionResult, Failure, HostBackend, Toolchain};
use kfarm_target::Role;

pub(crate) async fn run(
    workdir: &Workdir<'_>,
    toolchain: &Toolchain,
    job: &HostBackend,
) -> Result<ActionResult, Failure> {
    flags::check_backend(&job.flags, Side::Host).map_err(Failure::invalid)?;
    let clang = workdir.agent.tools.find(&Role::CLANG, toolchain)?;
    workdir.write_blob("host.ll", job.module.as_ref()).await?;
    workdir.write("stub", kfarm_image::STUB_PACKAGE)?;

    let mut args = BACKEND_FLAGS.to_vec();
    args.extend(job.flags.iter().map(String::as_str));
    if !job.plain {
        args.push("-fembed-offload-object=stub");
    }
    args.extend(["-emit-obj", "-o", "host.o", "-x", "ir", "host.ll"]);
    let diagnostics = workdir.run("the host backend", clang, &args).await?;

    let (output, _) = workdir
        .store_elf_output("host.o", &["host.ll", "stub"])
        .await?;
    Ok(ActionResult {
        output: Some(output),
        diagnostics,

        ..ActionResult::default()
    })
}
