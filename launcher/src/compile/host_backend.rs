//! The host backend. It is a cached action, unless its flags name files or ask for bitcode, and
//! then it runs in the working folder.

use super::host_pieces::{self, HostCode};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::restore;
use kfarm_compiler::clang::BACKEND_FLAGS;
use kfarm_compiler::{BundlePlace, Unit};

use kfarm_ir::Aliases;
use kfarm_process::{Spool, exit_failure, joined};
use kfarm_proto::{FrontendsResult, Origin, Pass};
use kfarm_watch::Watch;
use std::ffi::OsString;
use std::path::Path;
use tokio::process::Command;
use tracing::debug;

const SPLIT_DEBUG: &str = "out.dwo";
const STAGE: &str = "the host backend";

/// The flags that make clang write the unit's kind of object, and any `.dwo` file into `folder`.
pub(super) fn output_flags(unit: &Unit, folder: &Path) -> Vec<OsString> {
    let action = if unit.emits_bitcode {
        "-emit-llvm-bc"
    } else {
        "-emit-obj"
    };
    let mut flags = vec![action.into()];
    if unit.outputs.split_debug.is_some() {
        flags.extend([
            "-split-dwarf-output".into(),
            folder.join(SPLIT_DEBUG).into(),
        ]);
    }
    flags
}

/// The `.dwo` file that a run with `output_flags` left in `folder`.
pub(super) fn read_split_debug(unit: &Unit, folder: &Path) -> Result<Option<Spool>, CompileError> {
    if unit.outputs.split_debug.is_none() || unit.emits_bitcode {
        return Ok(None);
    }
    Ok(Some(Spool::of_file(&folder.join(SPLIT_DEBUG))?))
}

/// Compiles the host module with a stub in the place of the device images, so that it need not wait
/// for them. Returns `None` for bitcode, in which the stub could not be replaced.
pub(super) async fn start(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
    watch: Option<&Watch>,
) -> Result<Option<HostCode>, CompileError> {
    let pass = &host.passes[0];
    if unit.emits_bitcode {
        debug!("the host backend waits for the device images, since it writes bitcode");
        return Ok(None);
    }
    if unit.compiles_in_place() {
        debug!("not caching the host backend, since its flags name files");
        return run_in_place(executor, unit, pass, kfarm_image::STUB_PACKAGE, watch)
            .await
            .map(Some);
    }
    host_pieces::compile(executor, unit, host).await.map(Some)
}

/// The finished object, which holds the images and has its kernels' real names. `stubbed` is what
/// `start` gave.
pub(super) async fn embed(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
    stubbed: Option<HostCode>,
    package: &[u8],
    watch: Option<&Watch>,
) -> Result<HostCode, CompileError> {
    let Some(mut code) = stubbed else {
        return run_in_place(executor, unit, &host.passes[0], package, watch).await;
    };
    let aliases = Aliases::of(&host.entries).stand_ins();
    code.object = match unit.bundle_place() {
        BundlePlace::Section(name) => kfarm_image::embed_bundle(&code.object, name, package)?,
        BundlePlace::Package => {
            kfarm_image::embed(&restore::file(&code.object, &aliases)?, package)?
        }
        BundlePlace::AroundTheHost => package.to_vec(),
    };
    code.diagnostics = aliases.restore(&code.diagnostics);
    Ok(code)
}

async fn run_in_place(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &Pass,
    package: &[u8],
    watch: Option<&Watch>,
) -> Result<HostCode, CompileError> {
    let folder = executor.session.folder()?;
    let module_file = executor
        .session
        .file("host.ll", executor.blob(host.output.as_ref()).await?)?;
    let package_file = executor.session.file("package", package)?;
    let object_file = folder.path().join("host.o");
    let mut command = Command::new(&unit.clang);
    command.args(BACKEND_FLAGS).args(&unit.backend_flags);
    command.args(&unit.in_place_flags);
    command.args(output_flags(unit, folder.path()));
    command.arg(joined("-fembed-offload-object=", package_file));
    command.arg("-o").arg(&object_file);
    command.args(["-x", "ir"]).arg(&module_file);
    let finished = executor
        .session
        .runner()?
        .watched_by(watch)
        .capture(STAGE, &mut command)
        .await?;
    if !finished.status.success() {
        return Err(exit_failure(STAGE, finished.status, finished.stderr_text()).into());
    }
    Ok(HostCode {
        object: fs_err::read(object_file)?,
        split_debug: read_split_debug(unit, folder.path())?,
        origin: Origin::Executed,
        reused_millis: 0,
        diagnostics: finished.stderr_text(),
    })
}
