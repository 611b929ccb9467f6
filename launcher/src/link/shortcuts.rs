//! Links a program by the quickest way that gives the stock linker's result. Whenever a shortcut
//! fails, the stock way follows, so every error is the stock linker's own.

use super::host_link::HostLink;
use super::job::LinkJob;
use super::slim_llvm::SlimLlvm;
use super::{device_link, wrapper};
use crate::error::CompileError;
use kfarm_process::Finished;
use tracing::debug;

const AGAIN: &str = "linking again, without shortcuts";

fn stands(finished: &Finished, slim: Option<SlimLlvm>, job: &LinkJob<'_>) -> bool {
    finished.status.success() && slim.is_none_or(|slim| slim.accepts(job))
}

/// The whole of a link without device LTO.
pub(super) async fn link(job: &LinkJob<'_>) -> Result<Finished, CompileError> {
    // The library is written while the device linker runs.
    let (device_link, slim) = tokio::join!(device_link::run(job), async { SlimLlvm::new(job) });
    let option = slim.as_ref().map(SlimLlvm::option);

    let finished = match device_link? {
        Some(rest) => rest.run(job, option).await?,
        None if slim.is_some() => wrapper::link_program(job, option).await?,
        None => return wrapper::link_program(job, None).await,
    };
    if stands(&finished, slim, job) {
        return Ok(finished);
    }
    debug!("{AGAIN}");
    wrapper::link_program(job, None).await
}

/// What is left of a link after device LTO.
pub(super) async fn link_host(
    job: &LinkJob<'_>,
    link: &HostLink,
) -> Result<Finished, CompileError> {
    if let Some(slim) = SlimLlvm::new(job) {
        let finished = link.run(job, Some(slim.option())).await?;
        if stands(&finished, Some(slim), job) {
            return Ok(finished);
        }
        debug!("{AGAIN}");
    }
    link.run(job, None).await
}
