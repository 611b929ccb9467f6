//! Runs clang-linker-wrapper round two of its limits. Both come from objects with many images.

use super::inputs::Input;
use super::job::LinkJob;
use crate::error::CompileError;
use crate::session::Session;
use kfarm_process::{Finished, Invocation, Limits, Runner, joined};
use kfarm_watch::Watch;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tracing::debug;

/// This script stands in for the host linker, which runs last, and copies the wrapper's temporary
/// files before it removes them. The wrapper's own `--save-temps` gives all images of an object one
/// name, and so links only the last.
const KEEP: &str = r#"#!/bin/sh
find "$TMPDIR" -maxdepth 1 -type f -exec sh -c 'cp -- "$@" "$KFARM_KEEP_IN"' - {} + || exit
[ -z "$KFARM_LINKER" ] || exec "$KFARM_LINKER" "$@"
"#;

/// This script stands in for clang-nvlink-wrapper. Past 64 KiB of arguments, clang passes that
/// program nvlink's flag for a response file, which it does not know.
const NVLINK: &str = r#"#!/bin/sh
case $1 in --options-file?*) exec "$KFARM_NVLINK_WRAPPER" "@${1#--options-file}" ;; esac
exec "$KFARM_NVLINK_WRAPPER" "$@"
"#;

/// So few images cannot fill a command line, whatever their names.
const FEW_IMAGES: usize = 100;

pub(super) const STAGE: &str = "the linker";

/// A script that runs in the host linker's place, and the folder where it keeps things.
pub(super) struct StandIn<'a> {
    pub script: &'static str,
    pub keep_in: &'a Path,
}

/// Copies the wrapper's temporary files to the folder. A wrapper that names no linker then links no
/// host code.
pub(super) fn keep_in(folder: &Path) -> StandIn<'_> {
    StandIn {
        script: KEEP,
        keep_in: folder,
    }
}

pub(super) fn count_images(job: &LinkJob<'_>) -> usize {
    job.inputs.iter().map(images_in).sum()
}

fn saves_temps(arg: &OsString) -> bool {
    arg == "--save-temps" || arg == "-save-temps"
}

/// The images inside host bitcode cannot be counted, so it may have the most that kfarm makes.
fn images_in(input: &Input) -> usize {
    if input.is_bitcode {
        kfarm_ir::MAX_KERNEL_PIECES
    } else {
        input.images.len()
    }
}

fn write_script(folder: &Path, name: &str, text: &str) -> Result<PathBuf, CompileError> {
    let path = folder.join(name);
    fs_err::write(&path, text)?;
    fs_err::set_permissions(&path, std::fs::Permissions::from_mode(0o700))?;
    Ok(path)
}

/// Runs the user's link, with any `option` before the others.
pub(super) async fn link_program(
    job: &LinkJob<'_>,
    option: Option<OsString>,
) -> Result<Finished, CompileError> {
    let mut wrapper = job.wrapper.clone();
    wrapper.args.splice(..0, option);
    let mut stand_in = None;
    if wrapper.args.iter().any(saves_temps) && job.inputs.iter().any(|input| images_in(input) > 1) {
        debug!("copying the link's temporary files, since --save-temps would lose images");
        stand_in = Some(keep_in(Path::new(".")));
    }
    run(job.session, &wrapper, count_images(job), stand_in, None).await
}

pub(super) async fn run(
    session: &Session<'_>,
    wrapper: &Invocation,
    images: usize,
    stand_in: Option<StandIn<'_>>,
    watch: Option<&Watch>,
) -> Result<Finished, CompileError> {
    let scripts = session.folder()?;
    let mut changed = wrapper.clone();
    if let Some(stand_in) = &stand_in {
        let keep = write_script(scripts.path(), "keep", stand_in.script)?;
        changed
            .args
            .retain(|arg| !saves_temps(arg) && !arg.as_bytes().starts_with(b"--linker-path="));
        changed.args.insert(0, joined("--linker-path=", keep));
    }
    let mut command = changed.command();
    if let Some(stand_in) = &stand_in {
        command.env("KFARM_KEEP_IN", stand_in.keep_in);
        command.env(
            "KFARM_LINKER",
            wrapper.joined_value("--linker-path=").unwrap_or_default(),
        );
    }
    let nvlink = wrapper.program.with_file_name("clang-nvlink-wrapper");
    if images > FEW_IMAGES && nvlink.is_file() {
        debug!("putting a script before clang-nvlink-wrapper, since the link has {images} images");
        write_script(scripts.path(), "clang-nvlink-wrapper", NVLINK)?;
        let inherited = std::env::var_os("COMPILER_PATH");
        let mut folders = vec![scripts.path().to_owned()];
        folders.extend(inherited.iter().flat_map(std::env::split_paths));
        let path = std::env::join_paths(folders)
            .map_err(CompileError::environment("set COMPILER_PATH"))?;
        command
            .env("COMPILER_PATH", path)
            .env("KFARM_NVLINK_WRAPPER", nvlink);
    }
    let temporary = session.folder()?;
    let runner = runner(session)?
        .with_temporary_folder(temporary.path())
        .watched_by(watch);
    Ok(runner.capture(STAGE, &mut command).await?)
}

/// A linker maps all its files and starts a thread for each core, so its address space says little
/// of its memory.
pub(super) fn runner<'a>(session: &'a Session<'_>) -> Result<Runner<'a>, CompileError> {
    Ok(session.runner()?.with_limits(Limits {
        memory: u64::MAX,
        ..session.settings.limits
    }))
}
