//! Has clang-linker-wrapper choose and link a program's device bitcode, and stop before it optimises.

use super::arguments::{Argument, Arguments};
use super::wrapper::joined;
use crate::session::Session;
use crate::error::CompileError;
use kfarm_image::Image;
use kfarm_toolchain::{Invocation, complaint};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tokio::process::Command;

/// The device runtime, as `-l` names it.
pub(super) const RUNTIME: &str = "omptarget.devicertl";

/// The starts of options that change the device link in ways that kfarm does not follow.
const UNSUPPORTED: &str = "-mllvm --offload-opt -offload-opt --pass-remarks --bitcode-library --builtin-bitcode --relocatable \
    --device-linker --embed-bitcode --override-image --clang-backend --save-temps -save-temps --compress --dry-run";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub triple: String,
    /// Empty for a CPU.
    pub architecture: String,
}

impl Target {
    pub fn labels(&self) -> Vec<(String, String)> {
        vec![("arch".to_owned(), self.architecture.clone()), ("triple".to_owned(), self.triple.clone())]
    }
}

fn refuse(cause: impl std::fmt::Display) -> CompileError {
    CompileError::fallback("lto", format!("kfarm cannot take over this device LTO: {cause}"))
}

async fn checked(session: &Session<'_>, stage: &str, command: &mut Command) -> Result<Vec<u8>, CompileError> {
    let finished = session.capture(stage, command).await?;
    let said = || complaint::first(&String::from_utf8_lossy(&finished.stderr));
    if finished.status.success() { Ok(finished.stdout) } else { Err(refuse(format!("{stage} failed: {}", said()))) }
}

async fn convert(
    session: &Session<'_>,
    clang: &Path,
    target: &Target,
    action: &str,
    file: &Path,
) -> Result<Vec<u8>, CompileError> {
    let mut command = Command::new(clang);
    command.args(["-cc1", "-triple", &target.triple, "-w", action, "-disable-llvm-passes", "-o", "-", "-x", "ir"]);
    checked(session, "LLVM's reader", command.arg(file)).await
}

/// The wrapper saves its files in its working folder, which must so be another than the user's.
fn from_elsewhere(arguments: &Arguments) -> Vec<OsString> {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut words: Vec<OsString> = arguments.folders().iter().map(|folder| joined("-L", absolute(folder))).collect();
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

/// Each target's module, without the device runtime, which each piece gets a copy of.
pub(super) async fn modules(
    session: &Session<'_>,
    wrapper: &Invocation,
    targets: &BTreeSet<Target>,
) -> Result<Vec<(Target, String)>, CompileError> {
    let is_unsupported = |arg: &&OsString| {
        // A response file that is left is one that kfarm cannot read.
        *arg == "-r"
            || *arg == "-relocatable"
            || arg.as_bytes().strip_prefix(b"@").is_some_and(|file| Path::new(OsStr::from_bytes(file)).exists())
            || UNSUPPORTED.split_whitespace().any(|start| {
                arg.as_bytes().starts_with(start.as_bytes()) && !arg.as_bytes().starts_with(b"--compress-debug")
            })
    };
    if let Some(arg) = wrapper.args.iter().find(is_unsupported) {
        return Err(refuse(format!("the link has {}", arg.display())));
    }
    // Older wrappers cannot be handed an image, and newer ones leave LTO to another program.
    let help = checked(session, "the linker", Command::new(&wrapper.program).arg("--help-hidden")).await?;
    if !["--override-image", "--clang-backend"].iter().all(|flag| String::from_utf8_lossy(&help).contains(flag)) {
        return Err(refuse("it can do so only with the linker of clang 19"));
    }
    let (folder, clang) = (session.folder()?, wrapper.program.with_file_name("clang"));
    let write = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).map_err(CompileError::environment("write a temporary file"))
    };
    write("anchor.ll", kfarm_ir::anchor().as_bytes())?;
    let mut anchors = Vec::new();
    for target in targets {
        let bytes = convert(session, &clang, target, "-emit-llvm-bc", &folder.path().join("anchor.ll")).await?;
        anchors.push(Image { kind: Image::BITCODE, properties: target.labels(), bytes });
    }
    write("anchor", &kfarm_image::pack(&anchors))?;
    let saved = session.folder()?;
    let mut command = Command::new(&wrapper.program);
    command
        .args(from_elsewhere(&Arguments::of_linker(&wrapper.args)))
        .arg(folder.path().join("anchor"))
        .current_dir(saved.path());
    command.args(["--save-temps", "--embed-bitcode", "--opt-level=O0", "--linker-path=/bin/true", "-o", "program"]);
    checked(session, "the link of the bitcode", &mut command).await?;

    let mut modules = Vec::new();
    for entry in std::fs::read_dir(saved.path()).map_err(CompileError::environment("read a temporary folder"))?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(label) = name.strip_prefix("program.").and_then(|rest| rest.strip_suffix(".postlink.bc")) {
            let target = targets.iter().find(|target| label == format!("{}.{}", target.triple, target.architecture));
            let target = target.ok_or_else(|| refuse(format!("the command does not name the target {label}")))?;
            let text = convert(session, &clang, target, "-emit-llvm", &entry.path()).await?;
            let text = kfarm_ir::close(&kfarm_ir::without_offload_table(&String::from_utf8_lossy(&text)))
                .map_err(CompileError::unreadable)?;
            modules
                .push((target.clone(), text.ok_or_else(|| refuse("the linked module lacks the runtime's settings"))?));
        } else if !name.starts_with("program.openmp.") && !name.starts_with("program-jit-") {
            // The module would lack that object's code without a word.
            return Err(refuse(format!("some device code was compiled without -foffload-lto, as in {name}")));
        }
    }
    modules.sort();
    Ok(modules)
}
