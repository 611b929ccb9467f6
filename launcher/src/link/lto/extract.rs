//! Gets a link's device code in the form that kfarm compiles, in the way that its LLVM allows.

use super::module::LinkedModule;
use super::refusal::{refuse, run_checked};
use super::{by_linker, by_wrapper, targets};
use crate::error::CompileError;
use crate::link::job::LinkJob;
use crate::link::options;
use kfarm_image::Image;
use tokio::process::Command;
use tracing::debug;

/// Each architecture's module, and the images for targets without LTO. A link without device LTO
/// has no module.
pub(in crate::link) async fn extract(
    job: &LinkJob<'_>,
) -> Result<(Vec<LinkedModule>, Vec<Image>), CompileError> {
    let targets = targets::of_link(job);
    if targets.is_empty() {
        debug!(
            "the link has no device LTO; {} of its objects hold device code",
            job.inputs.len()
        );
        return Ok(Default::default());
    }
    debug!("taking over device LTO for {targets:?}");
    if let Some(arg) = options::for_other_work(&job.wrapper) {
        return Err(refuse(format!("the link has {}", arg.display())));
    }
    if job.command.values("-foffload-lto=").last() == Some("thin") {
        return Err(refuse("the link has -foffload-lto=thin"));
    }
    if let Some(target) = targets
        .iter()
        .find(|one| targets.iter().any(|other| one.overlaps(other)))
    {
        return Err(refuse(format!(
            "some objects are for {} with other features",
            target.architecture
        )));
    }

    let mut help = Command::new(&job.wrapper.program);
    let help = run_checked(job.session, "the linker", help.arg("--help-hidden")).await?;
    let help = String::from_utf8_lossy(&help);
    if !help.contains("--override-image") {
        Err(refuse("it can do so only with LLVM 19 or later"))
    } else if help.contains("--device-compiler") {
        by_linker::extract(job, &targets).await
    } else {
        by_wrapper::extract(job, &targets).await
    }
}
