//! The stock device link of the pieces that device LTO made, and of any images without LTO.

use super::refusal::of_failed;
use super::targets::RUNTIME;
use crate::error::{CompileError, WorkError};
use crate::link::host_link::HostLink;
use crate::link::inputs;
use crate::link::job::LinkJob;
use kfarm_compiler::starts_with_any;
use kfarm_image::Image;
use kfarm_process::{Finished, Invocation, joined};
use kfarm_target::{OffloadModel, Target};
use std::ffi::OsString;
use std::path::Path;

/// The starts of the wrapper's options that bear on a device link.
const DEVICE_OPTIONS: &str = "--host-triple= --cuda-path= --opt-level= --device-debug --sysroot= --device-linker= \
    --device-compiler= --offload-opt= --ptxas-arg= --no-canonical-prefixes";

/// How a 64-bit little-endian ELF file starts. With zeros after it, it has no sections.
const EMPTY_IMAGE: &[u8] = b"\x7fELF\x02\x01\x01";
const ELF_HEADER_BYTES: usize = 64;

/// The command that the wrapper would give the host's linker. Its object holds no real image.
pub(super) async fn host_command(job: &LinkJob<'_>) -> Result<HostLink, CompileError> {
    let mut header = EMPTY_IMAGE.to_vec();
    header.resize(ELF_HEADER_BYTES, 0);
    let image = job.session.file("empty.img", header)?;
    let mut wrapper = job.wrapper.clone();
    let option = format!("--override-image={}=", OffloadModel::OPENMP.name);
    wrapper.args.insert(0, joined(&option, image));
    let recorded = HostLink::record(job.session, &wrapper, 0, None).await;
    recorded.map_err(|error| error.or(|finished| of_failed("the linker", &finished)))
}

/// Links each architecture's images, and wraps them in an object. `needs_runtime` says whether any
/// image leaves a function to the device runtime. `WorkError::Own` is a link that failed.
pub(super) async fn run(
    job: &LinkJob<'_>,
    images: &[Image],
    needs_runtime: bool,
) -> Result<HostLink, WorkError<Finished>> {
    let package = job.session.file("pieces", kfarm_image::pack(images))?;
    let program = package.with_file_name("program");
    let mut args: Vec<OsString> = vec!["-o".into(), program.into(), package.into()];
    args.extend(
        job.arguments
            .folders()
            .iter()
            .map(|folder| joined("-L", folder)),
    );
    for arg in &job.wrapper.args {
        // LLVM 20 and older would compile this archive's code even if nothing needed it.
        if starts_with_any(arg, DEVICE_OPTIONS) || needs_runtime && *arg == joined("-l", RUNTIME) {
            args.push(arg.clone());
        }
    }
    if images
        .iter()
        .any(|image| image.target() == Some(Target::Cpu))
    {
        args.extend(host_libraries(job));
    }

    let linker = Invocation {
        program: job.wrapper.program.clone(),
        args,
    };
    HostLink::record(job.session, &linker, images.len(), None).await
}

/// An image for a CPU is a shared library, which may use the host's libraries.
fn host_libraries(job: &LinkJob<'_>) -> Vec<OsString> {
    let mut args = Vec::new();
    for file in job.arguments.files() {
        let is_library = inputs::is_shared_library(&file)
            || file
                .extension()
                .is_some_and(|extension| extension == "a" || extension == "so");
        let has_device_code = job.inputs.iter().any(|input| input.file == file);
        if is_library
            && !has_device_code
            && let (Some(folder), Some(name)) = (file.parent(), file.file_name())
        {
            // The wrapper would not pass on a plain path to a linker script, such as libm.so.
            args.extend([
                joined("-L", Path::new(".").join(folder)),
                joined("-l:", name),
            ]);
        }
    }
    args
}
