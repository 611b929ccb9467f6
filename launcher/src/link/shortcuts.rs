//! Links a program by the quickest way that gives the stock linker's result. Whenever a shortcut
//! fails, the stock way follows, so every error is the stock linker's own.

use super::device_link::{self, HostLink};
use super::job::LinkJob;
use super::slim_llvm::SlimLlvm;
use super::wrapper;
use crate::error::CompileError;
use crate::session::Session;
use kfarm_process::Finished;
use std::ffi::OsString;
use tracing::debug;

/// Any `lto_images` take the place of the device link.
pub(super) async fn link(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    lto_images: &[Vec<u8>],
) -> Result<Finished, CompileError> {
    let device_link = async {
        if lto_images.is_empty() {
            device_link::run(session, job).await
        } else {
            Ok(None)
        }
    };
    // The library is written while the device linker runs.
    let (host_link, slim) = tokio::join!(device_link, async { SlimLlvm::new(session, job) });
    let option = slim.as_ref().map(SlimLlvm::option);

    let finished = match host_link? {
        Some(link) => {
            let linker = link_host(session, job, &link, option);
            tokio::join!(linker, link.keep(session, job)).0?
        }
        None if slim.is_some() => wrapper::link_program(session, job, lto_images, option).await?,
        None => return wrapper::link_program(session, job, lto_images, None).await,
    };
    if finished.status.success() && slim.is_none_or(|slim| slim.accepts(job)) {
        return Ok(finished);
    }
    debug!("linking again, without shortcuts");
    wrapper::link_program(session, job, lto_images, None).await
}

async fn link_host(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    link: &HostLink,
    option: Option<OsString>,
) -> Result<Finished, CompileError> {
    let folder = session.folder()?;
    let mut command = link
        .command(job, folder.path())
        .map_err(CompileError::temporary_file)?;
    command.args.splice(..0, option);
    let mut finished = wrapper::runner(session)?
        .capture(wrapper::STAGE, &mut command.command())
        .await?;
    finished.stderr.splice(..0, link.diagnostics.clone());
    Ok(finished)
}
