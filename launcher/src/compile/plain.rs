//! Compiles a plain C or C++ file: on an agent that gets the files, or with its backend on the
//! farm, or here.

use super::{frontends, host_backend, host_pieces};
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
    match on_farm(executor, unit).await? {
        Some(made) => Ok(made),
        None => here(executor, unit).await,
    }
}

async fn on_farm(executor: &Executor<'_>, unit: &Unit) -> Result<Option<Made>, CompileError> {
    if !unit.compiles_in_place()
        && let Some(result) = executor.frontends(unit, true).await?
    {
        let object = executor.blob(result.passes[0].output.as_ref()).await?;
        let made = Made {
            snapshot: result.facts.unwrap_or_default().into(),
            delta: Some(StatsDelta::of_plain_compile(&unit.source, true)),
            ..Made::default()
        };
        return Ok(Some(
            frontends::with_passes(made, &result.passes).with(OBJECT, Spool::of(object)),
        ));
    }
    if !executor.has_farm() {
        return Ok(None);
    }
    if !clang::is_separable(unit) {
        debug!("compiling here, since the flags tie the backend to the frontend or to this folder");
        return Ok(None);
    }
    match in_two_steps(executor, unit, true).await {
        Err(CompileError::Fallback(reason)) => {
            debug!("compiling here, since the farm's backend failed: {reason}");
            Ok(None)
        }
        ended => ended,
    }
}

/// Runs the frontend here, and the backend as an action. Returns `None` if the file must be
/// compiled in one step.
async fn in_two_steps(
    executor: &Executor<'_>,
    unit: &Unit,
    only_on_farm: bool,
) -> Result<Option<Made>, CompileError> {
    let folder = executor.session.folder()?;
    let observation = frontends::observe(executor.session)?;
    let frontends = frontends::watched(executor, unit, folder.path(), &observation)?;
    let passes = frontends::run_host(&frontends).await?.result.passes;
    let (action, weight) =
        host_pieces::action(executor, unit, passes[0].output.clone(), false).await?;
    let outcome = if only_on_farm {
        executor.execute_on_farm(&action, weight).await?
    } else {
        Some(executor.execute(action, weight).await?)
    };
    let Some(outcome) = outcome else {
        return Ok(None);
    };
    let (origin, result) = result_of(outcome)?;
    if !result.diagnostics.is_empty() {
        debug!("compiling here, since only a backend that has the source can place its warnings");
        return Ok(None);
    }
    let mut made = frontends::made(executor.session, &frontends, &observation).await;
    let delta = made
        .delta
        .insert(StatsDelta::of_plain_compile(&unit.source, only_on_farm));
    delta.stats.host_hits = (origin == Origin::Cache).into();
    let object = executor.blob(result.output.as_ref()).await?;
    Ok(Some(
        frontends::with_passes(made, &passes).with(OBJECT, Spool::of(object)),
    ))
}

async fn here(executor: &Executor<'_>, unit: &Unit) -> Result<Made, CompileError> {
    let session = executor.session;
    let observation = frontends::observe(session)?;
    if observation.is_none() && session.manifest_cache().is_some() && clang::is_separable(unit) {
        debug!("nothing can watch the frontend, so its IR must prove that a cached object fits");
        match in_two_steps(executor, unit, false).await {
            Ok(Some(object)) => return Ok(object),
            Ok(None) => {}
            Err(CompileError::Fallback(reason)) => debug!("compiling in one step: {reason}"),
            Err(error) => return Err(error),
        }
    }
    let folder = session.folder()?;
    let frontends = frontends::watched(executor, unit, folder.path(), &observation)?;
    let (pass, object) = frontends
        .compile_plain(&host_backend::output_flags(unit, folder.path()))
        .await?;
    let Some(object) = object else {
        return Err(pass.into());
    };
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
