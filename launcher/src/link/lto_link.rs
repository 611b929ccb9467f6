//! The stock device link of the pieces that device LTO made, with the runtime for the few functions
//! that they leave to it.

use super::extract::RUNTIME;
use super::job::LinkJob;
use super::{inputs, wrapper};
use crate::console::show;
use crate::error::CompileError;
use crate::session::Session;
use kfarm_image::Image;
use kfarm_process::{Finished, Invocation, joined};
use kfarm_target::Target;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The starts of the wrapper's options that bear on a device link.
const DEVICE_OPTIONS: [&str; 5] = [
    "--host-triple=",
    "--cuda-path=",
    "--opt-level=",
    "--device-debug",
    "--sysroot=",
];

/// Returns the linked image. The inner error is a link that failed.
pub(super) async fn run(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    target: Target,
    images: &[Image],
) -> Result<Result<Vec<u8>, Finished>, CompileError> {
    let folder = session.folder()?;
    let package = folder.path().join("pieces");
    fs_err::write(&package, kfarm_image::pack(images)).map_err(CompileError::temporary_file)?;
    let mut args: Vec<OsString> = vec![
        "-o".into(),
        folder.path().join("program").into(),
        package.into(),
    ];
    args.extend(
        job.arguments
            .folders()
            .iter()
            .map(|folder| joined("-L", folder)),
    );
    args.extend(
        job.wrapper
            .args
            .iter()
            .filter(|arg| is_for_the_device(arg))
            .cloned(),
    );
    if !target.is_gpu {
        args.extend(host_libraries(job));
    }

    let kept = session.folder()?;
    let linker = Invocation {
        program: job.wrapper.program.clone(),
        args,
    };
    let finished = wrapper::run(
        session,
        &linker,
        images.len(),
        Some(wrapper::keep_in(kept.path())),
        None,
    )
    .await?;
    if !finished.status.success() {
        return Ok(Err(finished));
    }
    show(&finished.stderr);
    for entry in fs_err::read_dir(kept.path()).map_err(CompileError::temporary_file)? {
        let file = entry.map_err(CompileError::temporary_file)?.path();
        if file.extension().is_some_and(|extension| extension == "img") {
            return fs_err::read(file)
                .map(Ok)
                .map_err(CompileError::temporary_file);
        }
    }
    Err(CompileError::unreadable("the device link left no image"))
}

fn is_for_the_device(arg: &OsString) -> bool {
    *arg == joined("-l", RUNTIME)
        || DEVICE_OPTIONS
            .iter()
            .any(|start| arg.as_bytes().starts_with(start.as_bytes()))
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
