//! Joins a program's device bitcode with the device linker, which runs LTO from LLVM 20 on.

use super::bitcode;
use super::module::LinkedModule;
use super::plan::{self, Linker};
use super::refusal::{of_failed, refuse};
use super::selection::{OUTPUT, Selection};
use super::targets::LtoTarget;
use crate::error::CompileError;
use crate::link::arguments::find_library;
use crate::link::job::LinkJob;
use crate::link::wrapper;
use futures::future::try_join_all;
use kfarm_compiler::clang::{DeviceLinkerJob, Listing};
use kfarm_image::Image;
use kfarm_process::Invocation;
use kfarm_target::LtoLinker;
use std::collections::BTreeSet;
use std::path::PathBuf;
use tokio::process::Command;

/// The device runtime from LLVM 21 on, as `-l` names it.
const RUNTIME: &str = "ompdevice";

/// One target's device link, as the stock driver would run it.
struct StockLink<'a> {
    target: &'a LtoTarget,
    description: &'static LtoLinker,
    linker: Linker,
    /// The objects' bitcode, and then the libraries but for the runtime.
    inputs: Vec<PathBuf>,
}

/// Each target's module, and the images for targets without LTO.
pub(super) async fn extract(
    job: &LinkJob<'_>,
    targets: &BTreeSet<LtoTarget>,
) -> Result<(Vec<LinkedModule>, Vec<Image>), CompileError> {
    let (selection, anchors) = futures::try_join!(
        Selection::new(job, &["--device-compiler=-###", "--wrapper-jobs=1"]),
        try_join_all(targets.iter().map(|target| bitcode::anchor(job, target)))
    )?;
    let listed = Listing::parse(&selection.messages).jobs;
    let mut taken = BTreeSet::new();
    let mut each = Vec::new();
    for (target, anchor) in targets.iter().zip(anchors) {
        if let Some(listed) = listed
            .iter()
            .find(|listed| writes_image_for(listed, target))
        {
            let link = StockLink::read(job, &selection, target, listed)?;
            taken.extend(link.inputs.iter().cloned());
            each.push(link.into_module(job, anchor));
        }
    }
    let others = selection.other_images(job, targets, &taken)?;
    Ok((try_join_all(each).await?, others))
}

/// The wrapper calls an image `OUTPUT.amdgcn.gfx90a-1a2b3c.img`, and may write `@` for a colon.
fn writes_image_for(listed: &Invocation, target: &LtoTarget) -> bool {
    let machine = target.triple.split('-').next().unwrap_or_default();
    let start = format!("{OUTPUT}.{machine}.{}-", target.architecture);
    let output = listed.value_of("-o").unwrap_or_default().to_string_lossy();
    output.replace('@', ":").contains(&start)
}

fn check_bitcode(file: &PathBuf) -> Result<(), CompileError> {
    let opened = fs_err::File::open(file)?;
    if kfarm_image::is_all_bitcode(opened) {
        return Ok(());
    }
    let name = file.file_name().unwrap_or_default().display();
    Err(refuse(format!(
        "some device code was compiled without -foffload-lto, as in {name}"
    )))
}

impl<'a> StockLink<'a> {
    fn read(
        job: &LinkJob<'_>,
        selection: &Selection,
        target: &'a LtoTarget,
        listed: &Invocation,
    ) -> Result<Self, CompileError> {
        let description = target.target.description().lto_linker.as_ref();
        let Some(description) = description.filter(|linker| listed.is_named(linker.role.name()))
        else {
            return Err(refuse(format!(
                "the device linker for {} is {}",
                target.triple,
                listed.program.display()
            )));
        };
        let stock = DeviceLinkerJob::read(listed).map_err(refuse)?;
        let mut inputs = Vec::new();
        for file in &stock.files {
            inputs.push(selection.copy_of(file).unwrap_or_else(|| file.clone()));
        }
        let mut runtime = target.runtime_in(job);
        for name in &stock.libraries {
            let Some(library) = find_library(name.as_encoded_bytes(), &stock.folders) else {
                return Err(refuse(format!(
                    "the device link cannot find -l{}",
                    name.display()
                )));
            };
            if name == RUNTIME {
                runtime = Some(fs_err::read(library)?);
            } else {
                inputs.push(library);
            }
        }
        inputs.iter().try_for_each(check_bitcode)?;
        let program = which::which(&stock.program)
            .map_err(CompileError::environment("find the device linker"))?;
        Ok(Self {
            target,
            description,
            linker: Linker {
                program,
                flags: stock.flags,
                runtime,
            },
            inputs,
        })
    }

    async fn into_module(
        self,
        job: &LinkJob<'_>,
        anchor: Vec<u8>,
    ) -> Result<LinkedModule, CompileError> {
        let anchor_file = job.session.file("anchor.bc", anchor)?;
        let joined = anchor_file.with_file_name("joined.bc");
        let mut command = Command::new(&self.linker.program);
        command
            .args(self.description.flags)
            .args(&self.linker.flags);
        command.args(&self.inputs).arg(anchor_file);
        command
            .args(["--lto-newpm-passes=globaldce", "--lto-emit-llvm", "-o"])
            .arg(&joined);

        let join = async {
            const STAGE: &str = "the link of the bitcode";
            let finished = wrapper::runner(job.session)?
                .capture(STAGE, &mut command)
                .await?;
            if !finished.status.success() {
                return Err(of_failed(STAGE, &finished));
            }
            bitcode::read_joined(job, self.target, &joined).await
        };
        let (text, module) =
            futures::try_join!(join, plan::module(job, self.target, Some(self.linker)))?;
        Ok(LinkedModule { text, ..module })
    }
}
