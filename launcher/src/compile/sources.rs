//! Gives each source of a command its outputs: from the source manifest, or else by compiling it.

use super::{frontends, offload, whole};
use crate::compiled::Compiled;
use crate::console::{FAILURE, show};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::manifest::{self, DriverCache, ManifestLookup, PlanKeeper};
use crate::outputs::{self, Destination};
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::{fallback, spans};
use futures::future::try_join_all;
use kfarm_compiler::{CommandLine, Outputs, Plan, Unit};
use kfarm_proto::{Digest, Identity};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::names::FILE;
use prost::Message;
use std::time::Instant;
use tracing::debug;

/// A source's outputs, or the errors that it has.
type Ending = Result<Compiled, Vec<u8>>;

/// Serves the command without starting any program, if the cache knows both its plan and its
/// outputs.
pub(crate) async fn repeat(session: &Session<'_>, driver_cache: Option<&DriverCache<'_>>) -> bool {
    let Some(driver_cache) = driver_cache else {
        return false;
    };
    let _span = kfarm_telemetry::open("source look-up");
    let Some(plan) = driver_cache.find().await else {
        return false;
    };
    let Some(lookup) = ManifestLookup::new(session, &plan.identity, &plan.source) else {
        return false;
    };
    let Some(hit) = lookup.find(&plan.destination).await else {
        return false;
    };
    if write(session, &plan.destination.outputs, &hit)
        .or_log("cannot use the hit")
        .is_none()
    {
        return false;
    }
    show([&plan.diagnostics[..], &hit.diagnostics].concat());
    session.record(&hit.delta);
    true
}

/// Compiles the plan's sources and writes their outputs. Returns the exit status. As with clang,
/// one source's errors do not stop the others.
pub(crate) async fn sources(
    session: &Session<'_>,
    command: &CommandLine,
    plan: &Plan,
    keeper: Option<PlanKeeper<'_>>,
) -> Result<u8, CompileError> {
    let executor = Executor::for_units(session, plan.units())?;
    let each = plan
        .units()
        .iter()
        .map(|unit| source(&executor, plan, unit, keeper.as_ref()));
    let endings = executor.run(try_join_all(each)).await?;
    if plan.saves_temps && session.settings.writes_outputs() && endings.iter().all(Result::is_ok) {
        // The stock compiler writes the intermediate files, as far as it gets. Its outputs are then
        // replaced.
        fallback::capture_stock(session, command).await?;
    }
    deliver(session, plan, &endings)
}

async fn source(
    executor: &Executor<'_>,
    plan: &Plan,
    unit: &Unit,
    keeper: Option<&PlanKeeper<'_>>,
) -> Result<Ending, CompileError> {
    let identity = manifest::identify(executor, unit).await?;
    if let Some(keeper) = keeper {
        keeper.keep(executor, plan, &identity).await;
    }
    let destination = Destination {
        is_temporary: plan.link().is_some(),
        ..Destination::of(unit)
    };
    let source = unit.source.display();
    match spans::about(
        "source",
        FILE,
        &source,
        find_or_compile(executor, unit, &identity, &destination),
    )
    .await
    {
        Ok(compiled) => Ok(Ok(compiled)),
        Err(CompileError::Rejected(errors)) => Ok(Err(errors)),
        Err(CompileError::Limit { message, variable }) => {
            let errors = format!(
                "{source}: error: {message}\n{source}: note: raise {variable} to allow more\n"
            );
            Ok(Err(errors.into()))
        }
        Err(other) => Err(other),
    }
}

async fn find_or_compile(
    executor: &Executor<'_>,
    unit: &Unit,
    identity: &Identity,
    destination: &Destination,
) -> Result<Compiled, CompileError> {
    let start = Instant::now();
    let lookup = ManifestLookup::new(
        executor.session,
        &Digest::of(&identity.encode_to_vec()),
        &unit.source,
    );
    if let Some(lookup) = &lookup
        && let Some(hit) = lookup
            .find_or_adapt(destination, frontends::depfiles(executor, unit))
            .await
    {
        return Ok(hit);
    }
    let compiled = if unit.devices.is_empty() {
        whole::run(executor, unit).await?
    } else {
        offload::run(executor, unit).await?
    };
    if !executor.has_same_tools() {
        debug!("not keeping the object, since a tool was replaced during the compile");
    } else if let Some(lookup) = lookup {
        let kept = lookup
            .keep(identity, destination, &compiled, start.elapsed())
            .await;
        kept.or_log("cannot keep the object");
    }
    Ok(compiled)
}

fn write(
    session: &Session<'_>,
    outputs: &Outputs,
    compiled: &Compiled,
) -> Result<(), CompileError> {
    if !session.settings.writes_outputs() {
        return Ok(());
    }
    outputs::write_all(outputs, compiled)
}

/// Nothing is printed before every file is written, since a fallback would print it again.
fn deliver(session: &Session<'_>, plan: &Plan, endings: &[Ending]) -> Result<u8, CompileError> {
    for (unit, ending) in plan.units().iter().zip(endings) {
        if let Ok(compiled) = ending {
            write(session, &unit.outputs, compiled)?;
        }
    }
    show(&plan.diagnostics);
    let mut status = 0;
    for (unit, ending) in plan.units().iter().zip(endings) {
        match ending {
            Ok(compiled) => {
                show(&compiled.diagnostics);
                session.record(&compiled.delta);
            }
            Err(errors) => {
                show(errors);
                status = FAILURE;
                if !unit.devices.is_empty() {
                    session.record(&StatsDelta::of_failure());
                } else if session.settings.writes_outputs() {
                    // Clang removes the old object of a plain file that fails.
                    outputs::remove(unit.outputs.object());
                }
            }
        }
    }
    Ok(status)
}
