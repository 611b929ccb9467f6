//! Gives each source of a command its outputs: from the source manifest, or else by compiling it.

use super::{database, frontends, header, offload, whole};
use crate::compiled::Compiled;
use crate::console::{FAILURE, show};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::manifest::{self, CachedPlan, DriverCache, ManifestLookup, PlanKeeper};
use crate::outputs::{self, Destination};
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::{effects, fallback, spans};
use futures::future::try_join_all;
use kfarm_compiler::{CommandLine, Plan, Precompiled, Spellings, Unit};
use kfarm_inputs::{Cause, Uncached};
use kfarm_proto::{Digest, Identity};
use kfarm_telemetry::names::{FILE, SOURCE};
use kfarm_telemetry::{OrLog, meter};
use prost::Message;

/// A source's outputs, or the errors that it has.
type Ending = Result<Compiled, Errors>;

struct Errors {
    text: Vec<u8>,
    /// The depfiles of the passes, if a frontend found the errors.
    depfiles: Option<Vec<Vec<u8>>>,
}

/// A command whose plan and outputs the cache knows, so that no program need start.
pub(crate) struct Repeat {
    plan: CachedPlan,
    hit: Compiled,
}

pub(crate) async fn find_repeat(
    session: &Session<'_>,
    driver_cache: Option<&DriverCache<'_>>,
) -> Option<Repeat> {
    let driver_cache = driver_cache?;
    let _span = kfarm_telemetry::open("source look-up");
    let plan = driver_cache.find().await?;
    let lookup = ManifestLookup::new(session, &plan.identity, &plan.destination.source)?;
    let hit = lookup.find(&plan.destination).await?;
    Some(Repeat { plan, hit })
}

impl Repeat {
    /// Returns whether the outputs could be written.
    pub fn deliver(&self, session: &Session<'_>, command: &CommandLine) -> bool {
        let Self { plan, hit } = self;
        let written = write(session, command, &plan.destination, hit);
        if written.or_log("cannot use the hit").is_none() {
            return false;
        }
        show([&plan.diagnostics[..], &hit.diagnostics].concat());
        session.record(&hit.delta);
        true
    }
}

/// Compiles the plan's sources and writes their outputs. Returns the exit status. As with clang,
/// one source's errors do not stop the others. `to_check` is what would have served the command.
pub(crate) async fn sources(
    session: &Session<'_>,
    command: &CommandLine,
    plan: &Plan,
    mut keeper: Option<PlanKeeper<'_>>,
    to_check: Option<&Repeat>,
) -> Result<u8, CompileError> {
    if !session.settings.writes_outputs() && plan.units().iter().any(Unit::writes_reports) {
        return Err(CompileError::fallback(
            "unsupported-flag",
            "the compile writes a report beside its object, which a batch must not",
        ));
    }
    if let Some(file) = command.database() {
        // A kept plan would let a later compile skip the driver.
        keeper = None;
        if session.settings.writes_outputs() {
            database::write(session, command, file).await?;
        }
    }
    let executor = Executor::for_units(session, plan.units())?;
    let each = plan
        .units()
        .iter()
        .map(|unit| source(&executor, plan, unit, keeper.as_ref(), to_check));
    let endings = executor.run(try_join_all(each)).await?;
    if plan.saves_temps && session.settings.writes_outputs() && endings.iter().all(Result::is_ok) {
        // The stock compiler writes the intermediate files, as far as it gets. Its outputs are then
        // replaced.
        fallback::capture_stock(session, command).await?;
    }
    deliver(session, command, plan, &endings)
}

async fn source(
    executor: &Executor<'_>,
    plan: &Plan,
    unit: &Unit,
    keeper: Option<&PlanKeeper<'_>>,
    to_check: Option<&Repeat>,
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
        SOURCE,
        FILE,
        &source,
        find_or_compile(executor, unit, &identity, &destination, to_check),
    )
    .await
    {
        Ok(compiled) => Ok(Ok(compiled)),
        Err(CompileError::Rejected(text)) => Ok(Err(Errors {
            text,
            depfiles: None,
        })),
        Err(CompileError::Frontend { errors, depfiles }) => Ok(Err(Errors {
            text: errors,
            depfiles: Some(depfiles),
        })),
        Err(CompileError::Limit { message, variable }) => {
            let errors = format!(
                "{source}: error: {message}\n{source}: note: raise {variable} to allow more\n"
            );
            Ok(Err(Errors {
                text: errors.into(),
                depfiles: None,
            }))
        }
        Err(other) => Err(other),
    }
}

async fn find_or_compile(
    executor: &Executor<'_>,
    unit: &Unit,
    identity: &Identity,
    destination: &Destination,
    to_check: Option<&Repeat>,
) -> Result<Compiled, CompileError> {
    let check = &executor.session.check;
    let lookup = ManifestLookup::new(
        executor.session,
        &Digest::of(&identity.encode_to_vec()),
        &unit.source,
    );
    let mut hit = None;
    if let Some(lookup) = &lookup {
        hit = lookup
            .find_or_adapt(destination, frontends::depfiles(executor, unit))
            .await;
    }
    if let Some(hit) = hit.take_if(|_| !check.is_on) {
        return Ok(hit);
    }
    let (compiled, worked) = meter::measure(Box::pin(compile(executor, unit))).await;
    if let Some(expected) = to_check.map(|repeat| &repeat.hit).or(hit.as_ref())
        && !matches!(
            compiled,
            Err(CompileError::Fallback(_) | CompileError::FarmLost(_) | CompileError::Limit { .. })
        )
    {
        let outputs = |compiled: &Compiled| destination.for_check(compiled);
        let again = async || {
            Box::pin(compile(executor, unit))
                .await
                .as_ref()
                .map(outputs)
                .unwrap_or_default()
        };
        let fresh = compiled.as_ref().map(outputs).unwrap_or_default();
        if check.finds_wrong(&outputs(expected), &fresh, again).await {
            if let Some(lookup) = &lookup {
                lookup.forget().await;
            }
        } else if let Some(hit) = hit {
            return Ok(hit);
        }
    }
    let mut compiled = compiled?;
    let kept = match lookup {
        None if executor.session.manifest_cache().is_none() => Ok(Some(Uncached::turned_off())),
        None => Ok(Some(Cause::Stream.because("the source is no regular file"))),
        Some(_) if !executor.has_same_tools() => Ok(Some(
            Cause::Changed.because("a tool was replaced during the compile"),
        )),
        Some(lookup) => lookup.keep(identity, destination, &compiled, worked).await,
    };
    compiled.delta.note_keeping(&unit.source, kept);
    Ok(compiled)
}

async fn compile(executor: &Executor<'_>, unit: &Unit) -> Result<Compiled, CompileError> {
    if unit.devices.is_empty() {
        whole::run(executor, unit).await
    } else if unit.precompiled == Some(Precompiled::Makes) {
        header::precompile(executor, unit).await
    } else {
        offload::run(executor, unit).await
    }
}

fn spellings(session: &Session<'_>, command: &CommandLine) -> Spellings {
    session
        .base
        .as_ref()
        .map(|base| Spellings::of(command, base))
        .unwrap_or_default()
}

fn write(
    session: &Session<'_>,
    command: &CommandLine,
    destination: &Destination,
    compiled: &Compiled,
) -> Result<(), CompileError> {
    if !session.settings.writes_outputs() {
        return Ok(());
    }
    effects::apply(&compiled.effects).map_err(CompileError::environment("write a report"))?;
    outputs::write_all(destination, compiled, &spellings(session, command))
}

/// Nothing is printed before every file is written, since a fallback would print it again.
fn deliver(
    session: &Session<'_>,
    command: &CommandLine,
    plan: &Plan,
    endings: &[Ending],
) -> Result<u8, CompileError> {
    for (unit, ending) in plan.units().iter().zip(endings) {
        if let Ok(compiled) = ending {
            write(session, command, &Destination::of(unit), compiled)?;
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
                show(&errors.text);
                status = FAILURE;
                note_failure(session, command, unit, errors);
            }
        }
    }
    Ok(status)
}

fn note_failure(session: &Session<'_>, command: &CommandLine, unit: &Unit, errors: &Errors) {
    let mut delta = if unit.devices.is_empty() {
        StatsDelta::default()
    } else {
        StatsDelta::of_failure()
    };
    delta.note_uncached(
        &unit.source,
        &Uncached::new("compile-failed", "the source has an error"),
    );
    session.record(&delta);
    if session.settings.writes_outputs() {
        // With offload code, the driver never gets to the job that would replace the old object.
        if unit.devices.is_empty() {
            outputs::remove(unit.outputs.object());
        }
        if let Some(depfiles) = &errors.depfiles {
            Destination::of(unit).note_failure(depfiles, &spellings(session, command));
        }
    }
}
