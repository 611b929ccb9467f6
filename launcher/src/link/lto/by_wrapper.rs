//! Joins a program's device bitcode with the clang-linker-wrapper of LLVM 19, which runs LTO itself
//! and can stop before it optimises.

use super::bitcode;
use super::module::LinkedModule;
use super::plan::{self, Linker};
use super::refusal::{refuse, run_checked};
use super::selection::{OUTPUT, Selection};
use super::targets::{LtoTarget, RUNTIME};
use crate::error::CompileError;
use crate::link::arguments::{Argument, Arguments};
use crate::link::job::LinkJob;
use crate::link::options;
use futures::future::try_join_all;
use kfarm_compiler::starts_with_any;
use kfarm_image::Image;
use kfarm_process::joined;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// The one option for LLVM itself that is known to act on each piece as on the whole.
const CODE_OBJECT_VERSION: &str = "--amdhsa-code-object-version=";
const WITHOUT_CODE: [&str; 2] = ["--embed-bitcode", "--opt-level=O0"];

/// Each target's module, and the images for targets without LTO.
pub(super) async fn extract(
    job: &LinkJob<'_>,
    targets: &BTreeSet<LtoTarget>,
) -> Result<(Vec<LinkedModule>, Vec<Image>), CompileError> {
    let mut wrapper = job.wrapper.clone();
    while let Some(at) = wrapper
        .args
        .windows(2)
        .position(|pair| pair[0] == "-mllvm" && starts_with_any(&pair[1], CODE_OBJECT_VERSION))
    {
        wrapper.args.drain(at..at + 2);
    }
    if let Some(arg) = options::for_own_lto(&wrapper) {
        return Err(refuse(format!("the link has {}", arg.display())));
    }
    let plans = targets
        .iter()
        .map(async |target| plan::module(job, target, linker(job, target)?).await);
    let ((mut texts, has_other_images), mut modules) =
        futures::try_join!(join(job, targets), try_join_all(plans))?;
    modules.retain(|module| texts.contains_key(&module.target));
    for module in &mut modules {
        module.text = texts.remove(&module.target).unwrap_or_default();
    }
    if !has_other_images {
        return Ok((modules, Vec::new()));
    }
    // The saved files lack all but the last image of each object.
    let selection = Selection::new(job, &WITHOUT_CODE).await?;
    Ok((
        modules,
        selection.other_images(job, targets, &BTreeSet::new())?,
    ))
}

/// Where clang cannot compile a piece with the runtime, the target's linker takes the place of the
/// wrapper's LTO.
fn linker(job: &LinkJob<'_>, target: &LtoTarget) -> Result<Option<Linker>, CompileError> {
    let description = target.target.description();
    let Some(linker) = description
        .lto_linker
        .as_ref()
        .filter(|_| description.has_only_lto)
    else {
        return Ok(None);
    };
    let level = plan::wrappers_level(job);
    let mut flags = vec![
        format!("-plugin-opt=mcpu={}", target.processor()),
        format!("-plugin-opt={level}"),
        format!("--lto-CG{level}"),
    ];
    flags.extend(
        target
            .features()
            .iter()
            .map(|feature| format!("-plugin-opt=-mattr={feature}")),
    );
    if let Some(version) = job.wrapper.joined_value(CODE_OBJECT_VERSION) {
        flags.push(format!(
            "-plugin-opt={CODE_OBJECT_VERSION}{}",
            version.display()
        ));
    }
    Ok(Some(Linker {
        program: plan::tool_beside_clang(job, &linker.role)?,
        flags,
        runtime: target.runtime_in(job),
    }))
}

/// Each target's IR, and whether the link has machine code too.
async fn join(
    job: &LinkJob<'_>,
    targets: &BTreeSet<LtoTarget>,
) -> Result<(BTreeMap<LtoTarget, String>, bool), CompileError> {
    let mut anchors = Vec::new();
    for target in targets {
        anchors.push(Image::new(
            Image::BITCODE,
            target.labels(),
            bitcode::anchor(job, target).await?,
        ));
    }
    let package = job.session.file("anchor", kfarm_image::pack(&anchors))?;

    let saved = job.session.folder()?;
    let mut command = Command::new(&job.wrapper.program);
    command.current_dir(saved.path());
    command
        .args(for_another_folder(&job.arguments))
        .arg(package)
        .args(WITHOUT_CODE);
    command.args(["--save-temps", "--linker-path=/bin/true", "-o", OUTPUT]);
    run_checked(job.session, "the link of the bitcode", &mut command).await?;

    let mut texts = BTreeMap::new();
    let mut has_other_images = false;
    for entry in fs_err::read_dir(saved.path())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(own) = name.strip_prefix(OUTPUT) else {
            has_other_images = true;
            continue;
        };
        if let Some(label) = own.strip_suffix(".postlink.bc") {
            let target = targets
                .iter()
                .find(|target| label == format!(".{}.{}", target.triple, target.architecture))
                .ok_or_else(|| {
                    refuse(format!(
                        "the command does not name the target {}",
                        &label[1..]
                    ))
                })?;
            texts.insert(
                target.clone(),
                bitcode::read_joined(job, target, &entry.path()).await?,
            );
        }
    }
    Ok((texts, has_other_images))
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
