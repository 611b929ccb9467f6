//! Compiles a plain C or C++ file: on an agent that gets the files, or with its backend on the
//! farm, or here.

use super::{frontends, host_backend, host_pieces};
use crate::compiled::Compiled;
use crate::error::CompileError;
use crate::executor::{Executor, result_of};
use crate::stats_delta::StatsDelta;
use kfarm_compiler::{Unit, clang};
use kfarm_inputs::{Effects, InputSnapshot};
use kfarm_proto::{Origin, Pass};
use tracing::debug;

/// The one pass of a plain file. Its output is the object.
struct Object {
    pass: Pass,
    snapshot: Option<InputSnapshot>,
    effects: Effects,
    split_debug: Option<Vec<u8>>,
    /// The frontend ran, and the cache had the object of its IR.
    is_reused: bool,
}

pub(super) async fn run(executor: &Executor<'_>, unit: &Unit) -> Result<Compiled, CompileError> {
    let from_farm = on_farm(executor, unit).await?;
    let mut delta = StatsDelta::of_plain_compile(&unit.source, from_farm.is_some());
    let Object {
        pass,
        snapshot,
        split_debug,
        is_reused,
        effects,
    } = match from_farm {
        Some(object) => object,
        None => here(executor, unit).await?,
    };
    delta.stats.host_hits = is_reused.into();
    Ok(Compiled {
        object: executor.store().blob(pass.output.as_ref()).await?.into(),
        split_debug,
        depfiles: vec![pass.depfile.into()],
        diagnostics: pass.diagnostics.into(),
        snapshot,
        effects,
        delta,
        ..Compiled::default()
    })
}

async fn on_farm(executor: &Executor<'_>, unit: &Unit) -> Result<Option<Object>, CompileError> {
    if !unit.compiles_in_place()
        && let Some(mut result) = executor.frontends(unit, true).await?
    {
        return Ok(Some(Object {
            pass: result.passes.remove(0),
            snapshot: result.facts.map(InputSnapshot::from),
            effects: Effects::default(),
            split_debug: None,
            is_reused: false,
        }));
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
) -> Result<Option<Object>, CompileError> {
    let folder = executor.session.folder()?;
    let observation = frontends::observe(executor.session)?;
    let frontends = frontends::watched(
        frontends::of_unit(executor, unit, folder.path())?,
        observation.as_ref(),
    );
    let mut pass = frontends::run_host(&frontends)
        .await?
        .result
        .passes
        .remove(0);
    let (action, weight) = host_pieces::action(executor, unit, pass.output.clone(), false).await?;
    let outcome = if only_on_farm {
        executor.execute_on_farm(&action, weight).await?
    } else {
        Some(executor.execute(action, weight).await??)
    };
    let Some(outcome) = outcome else {
        return Ok(None);
    };
    let (origin, result) = result_of(outcome)?;
    if !result.diagnostics.is_empty() {
        debug!("compiling here, since only a backend that has the source can place its warnings");
        return Ok(None);
    }
    pass.output = result.output;
    let (snapshot, effects) =
        frontends::snapshot(executor.session, &frontends, observation.as_ref()).await;
    Ok(Some(Object {
        pass,
        snapshot: Some(snapshot),
        effects,
        split_debug: None,
        is_reused: origin == Origin::Cache,
    }))
}

async fn here(executor: &Executor<'_>, unit: &Unit) -> Result<Object, CompileError> {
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
    let frontends = frontends::watched(
        frontends::of_unit(executor, unit, folder.path())?,
        observation.as_ref(),
    );
    let pass = frontends
        .compile_whole(&host_backend::output_flags(unit, folder.path()))
        .await?;
    if pass.output.is_none() {
        return Err(pass.into());
    }
    let (snapshot, effects) =
        frontends::snapshot(executor.session, &frontends, observation.as_ref()).await;
    Ok(Object {
        pass,
        snapshot: Some(snapshot),
        effects,
        split_debug: host_backend::read_split_debug(unit, folder.path())?,
        is_reused: false,
    })
}
