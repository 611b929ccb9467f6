//! Has clang-linker-wrapper choose and link a program's device bitcode, and stop before it
//! optimises.

use super::arguments::{Argument, Arguments};
use super::job::LinkJob;
use super::lto_targets::LtoTarget;
use crate::error::CompileError;
use crate::session::Session;
use kfarm_compiler::complaint;
use kfarm_image::Image;
use kfarm_process::{Invocation, joined};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// The device runtime, as `-l` names it.
pub(super) const RUNTIME: &str = "omptarget.devicertl";

/// The starts of options that change the device link in ways that kfarm does not follow.
const UNSUPPORTED: &str = "-mllvm --offload-opt -offload-opt --pass-remarks --bitcode-library \
    --builtin-bitcode --relocatable --device-linker --embed-bitcode --override-image \
    --clang-backend --save-temps -save-temps --compress --dry-run";

/// Each target's module. It lacks the device runtime, of which each piece gets its own copy.
pub(super) async fn modules(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    targets: &BTreeSet<LtoTarget>,
) -> Result<BTreeMap<LtoTarget, String>, CompileError> {
    check_wrapper(session, &job.wrapper).await?;
    let folder = session.folder()?;
    let anchor = write_anchor(session, job, targets, folder.path()).await?;

    let saved = session.folder()?;
    let mut command = Command::new(&job.wrapper.program);
    command.current_dir(saved.path());
    command.args(for_another_folder(&job.arguments)).arg(anchor);
    command.args(["--save-temps", "--embed-bitcode", "--opt-level=O0"]);
    command.args(["--linker-path=/bin/true", "-o", "program"]);
    run_checked(session, "the link of the bitcode", &mut command).await?;

    let mut modules = BTreeMap::new();
    for entry in fs_err::read_dir(saved.path()).map_err(CompileError::temporary_file)? {
        let entry = entry.map_err(CompileError::temporary_file)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(label) = name
            .strip_prefix("program.")
            .and_then(|rest| rest.strip_suffix(".postlink.bc"))
        {
            let target = targets
                .iter()
                .find(|target| label == format!("{}.{}", target.triple, target.architecture));
            let target = target
                .ok_or_else(|| refuse(format!("the command does not name the target {label}")))?;
            modules.insert(
                target.clone(),
                read_module(session, job, target, &entry.path()).await?,
            );
        } else if !name.starts_with("program.openmp.") && !name.starts_with("program-jit-") {
            // The module would lack that object's code without a word.
            return Err(refuse(format!(
                "some device code was compiled without -foffload-lto, as in {name}"
            )));
        }
    }
    Ok(modules)
}

fn refuse(cause: impl std::fmt::Display) -> CompileError {
    CompileError::fallback(
        "lto",
        format!("kfarm cannot take over this device LTO: {cause}"),
    )
}

/// Runs a tool that must succeed, and returns its standard output.
async fn run_checked(
    session: &Session<'_>,
    stage: &str,
    command: &mut Command,
) -> Result<Vec<u8>, CompileError> {
    let finished = session.capture(stage, command).await?;
    if !finished.status.success() {
        return Err(refuse(format!(
            "{stage} failed: {}",
            complaint::first(&finished.stderr_text())
        )));
    }
    Ok(finished.stdout)
}

pub(super) fn is_unsupported(arg: &OsString) -> bool {
    let bytes = arg.as_bytes();
    // A response file that is left is one that kfarm cannot read.
    if let Some(file) = bytes.strip_prefix(b"@") {
        return Path::new(OsStr::from_bytes(file)).exists();
    }
    let is_listed = UNSUPPORTED
        .split_whitespace()
        .any(|start| bytes.starts_with(start.as_bytes()));
    arg == "-r" || arg == "-relocatable" || is_listed && !bytes.starts_with(b"--compress-debug")
}

async fn check_wrapper(session: &Session<'_>, wrapper: &Invocation) -> Result<(), CompileError> {
    if let Some(arg) = wrapper.args.iter().find(|arg| is_unsupported(arg)) {
        return Err(refuse(format!("the link has {}", arg.display())));
    }
    // Older wrappers cannot be handed an image, and newer ones leave LTO to another program.
    let help = run_checked(
        session,
        "the linker",
        Command::new(&wrapper.program).arg("--help-hidden"),
    )
    .await?;
    let help = String::from_utf8_lossy(&help);
    if !help.contains("--override-image") || !help.contains("--clang-backend") {
        return Err(refuse("it can do so only with the linker of clang 19"));
    }
    Ok(())
}

/// Turns a file of IR into text or bitcode, as `action` says.
async fn convert(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    target: &LtoTarget,
    action: &str,
    file: &Path,
) -> Result<Vec<u8>, CompileError> {
    let mut command = Command::new(job.clang());
    command.args(["-cc1", "-triple", &target.triple, "-w", action]);
    command
        .args(["-disable-llvm-passes", "-o", "-", "-x", "ir"])
        .arg(file);
    run_checked(session, "LLVM's reader", &mut command).await
}

/// Writes an offload package with `kfarm_ir::anchor` for each target, and returns its path.
async fn write_anchor(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    targets: &BTreeSet<LtoTarget>,
    folder: &Path,
) -> Result<PathBuf, CompileError> {
    let text = folder.join("anchor.ll");
    fs_err::write(&text, kfarm_ir::anchor()).map_err(CompileError::temporary_file)?;
    let mut images = Vec::new();
    for target in targets {
        let bytes = convert(session, job, target, "-emit-llvm-bc", &text).await?;
        images.push(Image {
            kind: Image::BITCODE,
            properties: target.labels(),
            bytes,
        });
    }
    let package = folder.join("anchor");
    fs_err::write(&package, kfarm_image::pack(&images)).map_err(CompileError::temporary_file)?;
    Ok(package)
}

async fn read_module(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    target: &LtoTarget,
    bitcode: &Path,
) -> Result<String, CompileError> {
    let text = convert(session, job, target, "-emit-llvm", bitcode).await?;
    let text = kfarm_ir::without_offload_table(&String::from_utf8_lossy(&text));
    let closed = kfarm_ir::close(&text).map_err(CompileError::unreadable)?;
    closed.ok_or_else(|| refuse("the linked module lacks the runtime's settings"))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// The link's arguments with absolute paths. The wrapper saves its files in its working folder, so
/// that must be another than the user's.
fn for_another_folder(arguments: &Arguments) -> Vec<OsString> {
    let mut words: Vec<OsString> = arguments
        .folders()
        .iter()
        .map(|folder| joined("-L", absolute(folder)))
        .collect();
    for argument in &arguments.0 {
        match argument {
            Argument::Output(_) | Argument::Folder(_) | Argument::Sysroot(_) => {}
            Argument::Library(name) if name == RUNTIME => {}
            Argument::Library(name) => words.push(joined("-l", name)),
            Argument::File(path) if path.exists() => words.push(absolute(path).into()),
            Argument::File(word) => words.push(word.into()),
            Argument::Other(word) => words.push(word.clone()),
        }
    }
    words
}
