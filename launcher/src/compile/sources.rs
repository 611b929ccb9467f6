//! The compile of one source as a cached step.

use super::destination::Destination;
use super::identity::{identify, serves_any_folder};
use super::{database, frontends, header, offload, plain};
use crate::console::FAILURE;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::step::{self, DEPFILE, Key, MESSAGES, Made, Step};
use crate::{fallback, spans};
use futures::future::try_join_all;
use kfarm_compiler::{CommandLine, Plan, Precompiled, Unit, depfile};
use kfarm_inputs::Cause;
use kfarm_process::Spool;
use kfarm_telemetry::OrLog;
use kfarm_telemetry::names::{FILE, SOURCE};

struct Compile<'a> {
    executor: &'a Executor<'a>,
    unit: &'a Unit,
    key: Key,
}

impl Compile<'_> {
    /// A result for `-MD` serves `-MMD` too, and the other way round, once the preprocessor has listed the files. Tools
    /// that record a build's commands drop those flags.
    async fn with_other_depfile(&self) -> Option<Made> {
        let Self {
            executor,
            unit,
            key,
        } = self;
        let session = executor.session;
        let key = Key {
            identity: identify(executor, unit, !unit.lists_system_headers())
                .await
                .ok()?,
            ..key.clone()
        };
        let store = session.manifest_cache().filter(|_| !session.check.is_on);
        let hit = step::find(session, store, &key, |_| true).await?;
        let folder = session.folder().ok()?;
        let passes = frontends::of_unit(executor, unit, folder.path())
            .ok()?
            .preprocess()
            .await?;
        let is_unchanged = hit.snapshot.holds(store).await;
        is_unchanged.then(|| hit.with(DEPFILE, Spool::of(depfile::union(&passes))))
    }
}

impl Step for Compile<'_> {
    type Error = CompileError;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, CompileError> {
        let Self { executor, unit, .. } = self;
        if let Some(made) = self.with_other_depfile().await {
            return Ok(made);
        }
        let ended = if unit.devices.is_empty() {
            plain::run(executor, unit).await
        } else if unit.precompiled == Some(Precompiled::Makes) {
            header::for_the_build(executor, unit).await
        } else {
            offload::run(executor, unit).await
        };
        let mut made = ended.or_else(|error| failed(unit, error))?;
        if !executor.has_same_tools() {
            made.snapshot
                .spoil(Cause::Changed.because("a tool was replaced during the compile"));
        }
        Ok(made)
    }
}

/// An error that is the source's own does not stop the command's other sources.
fn failed(unit: &Unit, error: CompileError) -> Result<Made, CompileError> {
    let mut made = Made {
        status: FAILURE,
        delta: Some(if unit.devices.is_empty() {
            StatsDelta::of_plain_compile(&unit.source, false)
        } else {
            StatsDelta::of_failure()
        }),
        ..Made::default()
    };
    let errors = match error {
        CompileError::Rejected(errors) => errors,
        CompileError::Frontend { errors, depfile } => {
            made = made.with(DEPFILE, Spool::of(depfile.unwrap_or_default()));
            errors
        }
        CompileError::Limit { message, variable } => {
            made.was_cut_short = true;
            let source = unit.source.display();
            format!("{source}: error: {message}\n{source}: note: raise {variable} to allow more\n")
                .into()
        }
        other => return Err(other),
    };
    Ok(made.with(MESSAGES, Spool::of(errors)))
}

/// Writes a source's outputs, if the cache has them.
pub(crate) async fn find(
    session: &Session<'_>,
    command: &CommandLine,
    identity: Vec<u8>,
    destination: &Destination,
) -> Option<Made> {
    let key = destination.key(identity);
    // The identity may come from a shared store, and must not replay another command's result.
    let is_own = |hit: &Made| hit.paths().iter().all(|path| session.may_write(path));
    let hit = step::find(session, session.manifest_cache(), &key, is_own).await?;
    destination
        .write(session, command, &hit)
        .or_log("cannot use the hit")?;
    Some(hit)
}

/// Obtains the outputs of the plan's sources, and writes them.
pub(crate) async fn sources(
    executor: &Executor<'_>,
    command: &CommandLine,
    plan: &Plan,
) -> Result<Vec<Made>, CompileError> {
    let session = executor.session;
    let writes_outputs = session.settings.writes_outputs();
    if !writes_outputs && plan.units().iter().any(Unit::writes_reports) {
        return Err(CompileError::fallback(
            "unsupported-flag",
            "the compile writes a report beside its object, which a batch must not",
        ));
    }
    if let Some(file) = command.database().filter(|_| writes_outputs) {
        database::write(session, command, file).await?;
    }
    let each = plan.units().iter().map(async |unit| {
        let mut key =
            Destination::of(unit).key(identify(executor, unit, unit.lists_system_headers()).await?);
        key.serves_any_folder = serves_any_folder(session, unit);
        // An object that is only for a link in the same command is gone before anyone could ask about it.
        key.object.take_if(|_| plan.link().is_some());
        let compile = Compile {
            executor,
            unit,
            key,
        };
        spans::about(
            SOURCE,
            FILE,
            unit.source.display(),
            step::obtain(session, &compile),
        )
        .await
    });
    let made = executor.run(try_join_all(each)).await?;
    if plan.saves_temps && writes_outputs && made.iter().all(|source| source.status == 0) {
        // The stock compiler writes the intermediate files, as far as it gets. Its outputs are then replaced.
        fallback::capture_stock(session, command).await?;
    }
    for (unit, source) in plan.units().iter().zip(&made) {
        Destination::of(unit).write(session, command, source)?;
    }
    Ok(made)
}
