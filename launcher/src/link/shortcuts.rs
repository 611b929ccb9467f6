//! Links a program by the quickest way that gives the stock linker's result. Whenever a shortcut
//! fails, the stock way follows, so every error is the stock linker's own.

use super::host_link::HostLink;
use super::job::LinkJob;
use super::slim_llvm::SlimLlvm;
use super::{device_link, wrapper};
use crate::error::CompileError;
use kfarm_process::Finished;
use tracing::debug;

/// `after_lto` is what device LTO has left of the link.
pub(super) async fn link(
    job: &LinkJob<'_>,
    after_lto: Option<&HostLink>,
) -> Result<Finished, CompileError> {
    let device_link = async {
        match after_lto {
            Some(_) => Ok(None),
            None => device_link::run(job).await,
        }
    };
    // The library is written while the device linker runs.
    let (cached, slim) = tokio::join!(device_link, async { SlimLlvm::new(job) });
    let cached = cached?;
    let run = async |rest: Option<&HostLink>, option| match rest {
        Some(rest) => rest.run(job, option).await,
        None => wrapper::link_program(job, option).await,
    };
    if cached.is_some() || slim.is_some() {
        let finished = run(
            after_lto.or(cached.as_ref()),
            slim.as_ref().map(SlimLlvm::option),
        )
        .await?;
        if finished.status.success() && slim.is_none_or(|slim| slim.accepts(job)) {
            return Ok(finished);
        }
        debug!("linking again, without shortcuts");
    }
    run(after_lto, None).await
}
