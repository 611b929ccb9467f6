//! Runs clang-linker-wrapper round two of its limits. Both come from objects with many images.

use crate::session::Session;
use crate::error::CompileError;
use kfarm_toolchain::{Finished, Invocation, Limits};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Stands in for the host linker, which runs last, to copy the wrapper's temporary files before it removes them. Under
/// `--save-temps` it gives all images of an object one name, and so links only the last.
const KEEP: &str = r#"#!/bin/sh
find "$TMPDIR" -maxdepth 1 -type f -exec sh -c 'cp -- "$@" "$KFARM_KEEP_IN"' - {} + || exit
[ -z "$KFARM_LINKER" ] || exec "$KFARM_LINKER" "$@"
"#;

/// Stands in for clang-nvlink-wrapper. Past 64 KiB of arguments clang passes it nvlink's flag for a response file,
/// which it does not know.
const NVLINK: &str = r#"#!/bin/sh
case $1 in --options-file?*) exec "$KFARM_NVLINK_WRAPPER" "@${1#--options-file}" ;; esac
exec "$KFARM_NVLINK_WRAPPER" "$@"
"#;

/// Far fewer than fill a command line, whatever their names.
const FEW_IMAGES: usize = 100;

/// What follows `flag` in the last word that starts with it.
pub(super) fn option<'a>(wrapper: &'a Invocation, flag: &str) -> Option<&'a OsStr> {
    wrapper.args.iter().rev().find_map(|arg| arg.as_bytes().strip_prefix(flag.as_bytes())).map(OsStr::from_bytes)
}

pub(super) fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    OsStr::from_bytes(&[flag.as_bytes(), value.as_ref().as_bytes()].concat()).to_owned()
}

pub(super) fn saves_temps(arg: &OsString) -> bool {
    arg == "--save-temps" || arg == "-save-temps"
}

fn script(folder: &Path, name: &str, text: &str) -> Result<PathBuf, CompileError> {
    let path = folder.join(name);
    let written = std::fs::write(&path, text)
        .and_then(|()| std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700)));
    written.map(|()| path).map_err(CompileError::environment("write a temporary file"))
}

/// With `keep_in`, its temporary files are copied there, and a wrapper that names no linker links no host code.
pub(super) async fn run(
    session: &Session<'_>,
    wrapper: &Invocation,
    images: usize,
    keep_in: Option<&Path>,
) -> Result<Finished, CompileError> {
    let (scripts, temporary) = (session.folder()?, session.folder()?);
    let mut changed = wrapper.clone();
    if keep_in.is_some() {
        changed.args.retain(|arg| !saves_temps(arg) && !arg.as_bytes().starts_with(b"--linker-path="));
        changed.args.insert(0, joined("--linker-path=", script(scripts.path(), "keep", KEEP)?));
    }
    let mut command = changed.command();
    command.env("TMPDIR", temporary.path());
    if let Some(folder) = keep_in {
        command.env("KFARM_KEEP_IN", folder).env("KFARM_LINKER", option(wrapper, "--linker-path=").unwrap_or_default());
    }
    let nvlink = wrapper.program.with_file_name("clang-nvlink-wrapper");
    if images > FEW_IMAGES && nvlink.is_file() {
        script(scripts.path(), "clang-nvlink-wrapper", NVLINK)?;
        let inherited = std::env::var_os("COMPILER_PATH");
        let folders = [scripts.path().to_owned()].into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
        command.env("COMPILER_PATH", std::env::join_paths(folders).map_err(CompileError::environment("set COMPILER_PATH"))?);
        command.env("KFARM_NVLINK_WRAPPER", nvlink);
    }
    // A linker maps all its files and starts a thread for each core, so its address space says little of its memory.
    session.capture_under(Limits { memory: u64::MAX, ..session.settings.limits }, "the linker", &mut command).await
}
