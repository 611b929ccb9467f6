//! The first stage: a source's host and device modules, from this machine or from the farm.

use crate::error::CompileError;
use crate::executor::Executor;
use crate::object_report::KernelFiles;
use crate::session::Session;
use crate::step::{DEPFILE, MESSAGES, Made};
use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, ready, select};
use kfarm_compiler::Unit;
use kfarm_compiler::depfile;
use kfarm_frontend::run_host;
use kfarm_frontend::{Frontends, HostPass, RawPass, Source, TableGuess};
use kfarm_inputs::{InputSnapshot, Observation, Observed, Subject};
use kfarm_process::Spool;
use kfarm_proto::{Failure, FrontendsResult, Pass};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;
use tracing::debug;

/// A source's modules. The device's may still be on their way, since the host backend does not need
/// them.
pub(super) struct Modules<'a> {
    /// This has the host pass alone.
    pub host: FrontendsResult,
    pub devices: LocalBoxFuture<'a, Result<DevicePasses, CompileError>>,
}

pub(super) struct DevicePasses {
    pub passes: Vec<Pass>,
    /// What all passes read, the host's included, if they ran on the farm.
    pub snapshot: Option<InputSnapshot>,
}

/// Device passes that began before the host pass had ended.
type EarlyPasses<'a> = LocalBoxFuture<'a, Result<Vec<RawPass>, Failure>>;

/// The unit's passes, ready to run with their temporary files in `scratch`.
pub(super) fn of_unit<'a>(
    executor: &'a Executor<'_>,
    unit: &Unit,
    scratch: &'a Path,
) -> Result<Frontends<'a>, CompileError> {
    Ok(Frontends {
        source: Source::of_unit(unit),
        scratch,
        store: executor.store(),
        runner: executor.session.runner()?.with_standard_input(),
    })
}

/// Starts to observe a source's frontends, if the result can be kept. `assembles` says that they run the assembler
/// too, which could open a header once more to embed it.
pub(super) fn observe(
    session: &Session<'_>,
    unit: &Unit,
    assembles: bool,
) -> Result<Option<Observation>, CompileError> {
    if session.manifest_cache().is_none() {
        return Ok(None);
    }
    let opens_as_source = match (unit.traits().overlooks_comments, assembles) {
        (false, _) => 0,
        (true, true) => 1,
        (true, false) => u32::MAX,
    };
    session.observe(Subject::Frontends, opens_as_source)
}

pub(super) fn watched<'a>(
    executor: &'a Executor<'_>,
    unit: &Unit,
    scratch: &'a Path,
    observation: &'a Option<Observation>,
) -> Result<Frontends<'a>, CompileError> {
    let mut frontends = of_unit(executor, unit, scratch)?;
    frontends.runner = frontends
        .runner
        .watched_by(observation.as_ref().map(Observation::watch));
    Ok(frontends)
}

/// What the passes read and wrote, once they have all ended.
pub(super) async fn made(
    session: &Session<'_>,
    frontends: &Frontends<'_>,
    observation: &Option<Observation>,
) -> Made {
    match observation {
        Some(observation) => frontends
            .observed(observation, session.cache.as_ref())
            .await
            .into(),
        None => Observed::unknown().into(),
    }
}

/// Adds the depfile and the messages of a plain file's one pass.
pub(super) fn with_passes(made: Made, passes: &[Pass]) -> Made {
    made.with(DEPFILE, Spool::of(depfile::union(passes)))
        .with(MESSAGES, Spool::of(passes[0].diagnostics.clone()))
}

pub(super) fn kernel_files(host: &FrontendsResult) -> KernelFiles<'_> {
    let names = host.entries.iter().map(String::as_str);
    names
        .zip(host.entry_files.iter().map(String::as_str))
        .collect()
}

/// Returns `None` unless the farm has the modules of the very files that this machine sees. The time is that
/// of frontends that did not have to run.
pub(super) async fn on_farm(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Option<(Modules<'static>, Option<Duration>)>, CompileError> {
    let Some((mut host, saved)) = executor.frontends(unit, false).await? else {
        return Ok(None);
    };
    let devices = DevicePasses {
        passes: host.passes.split_off(1),
        snapshot: host.facts.take().map(InputSnapshot::from),
    };
    let devices = ready(Ok(devices)).boxed_local();
    Ok(Some((Modules { host, devices }, saved)))
}

/// Runs the passes on this machine, and returns when the host's has ended.
pub(super) async fn here<'a>(
    session: &Session<'_>,
    unit: &Unit,
    frontends: &'a Frontends<'a>,
) -> Result<Modules<'a>, CompileError> {
    let tables = session
        .cache
        .as_ref()
        .and_then(|cache| TableGuess::new(cache, unit));
    let (host, early) = match guess_table(session, tables.as_ref()).await {
        Some(table) => run_side_by_side(frontends, Some(table)).await?,
        // These passes need nothing of the host's.
        None if unit.bundler.is_some() => run_side_by_side(frontends, None).await?,
        None => (run_host(frontends).await?, None),
    };
    if let (Some(tables), Some(table)) = (tables, &host.table) {
        tables.keep(table).await;
    }
    Ok(Modules {
        host: host.result.clone(),
        devices: finish_devices(frontends, host, early).boxed_local(),
    })
}

async fn guess_table(session: &Session<'_>, tables: Option<&TableGuess<'_>>) -> Option<String> {
    let table = tables?.guess().await?;
    if !session.slots.has_idle(2) {
        debug!("the frontends take turns, since a wrong guess would take a core from other work");
        return None;
    }
    Some(table)
}

/// Runs the host pass, and beside it the device passes for a guessed offload table. Those are
/// returned only if the guess was right.
async fn run_side_by_side<'a>(
    frontends: &'a Frontends<'a>,
    guess: Option<String>,
) -> Result<(HostPass, Option<EarlyPasses<'a>>), CompileError> {
    let table = guess.clone();
    let devices =
        async move { kfarm_frontend::run_devices_for_table(frontends, table.as_deref()).await };
    let (host, early) = match select(pin!(run_host(frontends)), devices.boxed_local()).await {
        Either::Left((host, devices)) => (host?, devices),
        Either::Right((devices, host)) => (host.await?, ready(devices).boxed_local()),
    };
    if host.table != guess {
        debug!("starting the device frontend again, since the guessed offload table was wrong");
        return Ok((host, None));
    }
    debug!(
        "the device frontend ran beside the host's, with the offload table of the last compile, if any"
    );
    Ok((host, Some(early)))
}

async fn finish_devices(
    frontends: &Frontends<'_>,
    host: HostPass,
    early: Option<EarlyPasses<'_>>,
) -> Result<DevicePasses, CompileError> {
    let passes = match early {
        Some(early) => kfarm_frontend::name_device_passes(frontends, &host, early.await?).await?,
        None => kfarm_frontend::run_devices(frontends, &host).await?,
    };
    Ok(DevicePasses {
        passes,
        snapshot: None,
    })
}

/// The text of each device's module.
pub async fn device_modules(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Vec<String>, CompileError> {
    let folder = executor.session.folder()?;
    Ok(kfarm_frontend::device_modules(&of_unit(executor, unit, folder.path())?).await?)
}
