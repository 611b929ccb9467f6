//! Compiles a plain C or C++ file: on an agent that gets the files, or with its backend on the
//! farm or cached by its IR, or in one step.

use super::{by_bitcode, frontends, host_backend, host_pieces};
use crate::error::CompileError;
use crate::executor::{Executor, result_of};
use crate::stats_delta::StatsDelta;
use crate::step::{Made, OBJECT, SPLIT_DEBUG};
use kfarm_compiler::{Unit, clang};

use kfarm_process::Spool;
use kfarm_proto::{Failure, Origin};
use std::slice;
use tracing::debug;

pub(super) async fn run(executor: &Executor<'_>, unit: &Unit) -> Result<Made, CompileError> {
    if !unit.compiles_in_place()
        && let Some((result, saved)) = executor.frontends(unit, true).await?
    {
        let object = executor.blob(result.passes[0].output.as_ref()).await?;
        let mut delta = StatsDelta::of_plain_compile(&unit.source, true);
        saved
            .into_iter()
            .for_each(|saved| delta.count_as_farm_hit(saved));
        let made = Made {
            snapshot: result.facts.unwrap_or_default().into(),
            delta: Some(delta),
            ..Made::default()
        };
        return Ok(frontends::with_passes(made, &result.passes).with(OBJECT, Spool::of(object)));
    }
    // Where nothing can watch the frontend, its IR must prove that a cached object fits.
    let session = executor.session;
    let needs_ir = session.manifest_cache().is_some() && session.watch_method().is_none();
    if (executor.has_farm() || needs_ir) && clang::is_separable(unit) {
        match in_two_steps(executor, unit).await {
            Ok(Some(made)) => return Ok(made),
            Ok(None) => {}
            Err(CompileError::Fallback(reason)) => debug!("compiling in one step: {reason}"),
            Err(error) => return Err(error),
        }
    } else if session.manifest_cache().is_some()
        && clang::is_separable(unit)
        && let Some(made) = by_bitcode::run(executor, unit).await?
    {
        return Ok(made);
    }
    in_one_step(executor, unit).await
}

/// Runs the frontend here, and the backend as an action. Returns `None` if the file must be
/// compiled in one step.
async fn in_two_steps(executor: &Executor<'_>, unit: &Unit) -> Result<Option<Made>, CompileError> {
    let folder = executor.session.folder()?;
    let observation = frontends::observe(executor.session, unit, false)?;
    let frontends = frontends::watched(executor, unit, folder.path(), &observation)?;
    let passes = kfarm_frontend::run_host(&frontends).await?.result.passes;
    let (action, weight) =
        host_pieces::action(executor, unit, passes[0].output.clone(), false).await?;
    let (origin, result) = result_of(executor.execute(action, weight).await?, 0)?;
    if !result.diagnostics.is_empty() {
        debug!("compiling here, since only a backend that has the source can place its warnings");
        return Ok(None);
    }
    let mut made = frontends::made(executor.session, &frontends, &observation).await;
    let delta = made.delta.insert(StatsDelta::of_plain_compile(
        &unit.source,
        executor.has_farm(),
    ));
    delta.stats.host_hits = (origin == Origin::Cache).into();
    let object = executor.blob(result.output.as_ref()).await?;
    Ok(Some(
        frontends::with_passes(made, &passes).with(OBJECT, Spool::of(object)),
    ))
}

async fn in_one_step(executor: &Executor<'_>, unit: &Unit) -> Result<Made, CompileError> {
    let session = executor.session;
    let observation = frontends::observe(session, unit, true)?;
    let folder = session.folder()?;
    let frontends = frontends::watched(executor, unit, folder.path(), &observation)?;
    let (pass, object) = frontends
        .compile_plain(&host_backend::output_flags(unit, folder.path()))
        .await?;
    let Some(object) = object else {
        return Err(kfarm_frontend::NoModule::Rejected(pass).into());
    };
    let object = Spool::of_file(&object)?;
    // An object that a full disk has cut short lacks its table of sections.
    if !unit.emits_bitcode {
        object
            .open(|file| kfarm_image::shows_its_text(file).map_err(std::io::Error::other))
            .map_err(Failure::environment)?;
    }
    let made = frontends::made(session, &frontends, &observation).await;
    Ok(frontends::with_passes(made, slice::from_ref(&pass))
        .with(OBJECT, object)
        .with(
            SPLIT_DEBUG,
            host_backend::read_split_debug(unit, folder.path())?,
        ))
}
