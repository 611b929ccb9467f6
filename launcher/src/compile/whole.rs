//! Compiles a plain C or C++ file: on an agent that shares the files, or with its backend on the
//! farm, or here.

use super::{frontends, host_backend};
use crate::compiled::Compiled;
use crate::error::CompileError;
use crate::executor::{Executor, result_of};
use crate::stats_delta::StatsDelta;
use kfarm_compiler::{Unit, clang};
use kfarm_inputs::{InputSnapshot, Start};
use kfarm_proto::Pass;
use tracing::debug;

/// The one pass of a plain file. Its output is the object.
struct Object {
    pass: Pass,
    snapshot: Option<InputSnapshot>,
    split_debug: Option<Vec<u8>>,
}

pub(super) async fn run(executor: &Executor<'_>, unit: &Unit) -> Result<Compiled, CompileError> {
    let from_farm = on_farm(executor, unit).await?;
    let delta = StatsDelta::of_plain_compile(from_farm.is_some());
    let Object {
        pass,
        snapshot,
        split_debug,
    } = match from_farm {
        Some(object) => object,
        None => here(executor, unit).await?,
    };
    Ok(Compiled {
        object: executor.store().blob(pass.output.as_ref()).await?.into(),
        split_debug,
        depfiles: vec![pass.depfile.into()],
        diagnostics: pass.diagnostics.into(),
        snapshot,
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
            split_debug: None,
        }));
    }
    if !executor.has_farm() {
        return Ok(None);
    }
    if !clang::is_separable(unit) {
        debug!("compiling here, since the flags tie the backend to the frontend or to this folder");
        return Ok(None);
    }
    match with_backend_on_farm(executor, unit).await {
        Err(CompileError::Fallback(reason)) => {
            debug!("compiling here, since the farm's backend failed: {reason}");
            Ok(None)
        }
        ended => ended,
    }
}

async fn with_backend_on_farm(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Option<Object>, CompileError> {
    let folder = executor.session.folder()?;
    let start = Start::now(".".as_ref());
    let frontends = frontends::of_unit(executor, unit, folder.path())?;
    let mut pass = frontends::run_host(&frontends)
        .await?
        .result
        .passes
        .remove(0);
    let (action, weight) = host_backend::action(executor, unit, &pass).await?;
    let Some(outcome) = executor.execute_on_farm(&action, weight).await? else {
        return Ok(None);
    };
    let (_, result) = result_of(outcome)?;
    if !result.diagnostics.is_empty() {
        debug!("compiling here, since only a backend that has the source can place its warnings");
        return Ok(None);
    }
    pass.output = result.output;
    let snapshot =
        kfarm_frontend::take_snapshot(&frontends, std::slice::from_ref(&pass), start, false)?;
    Ok(Some(Object {
        pass,
        snapshot: Some(snapshot),
        split_debug: None,
    }))
}

async fn here(executor: &Executor<'_>, unit: &Unit) -> Result<Object, CompileError> {
    let folder = executor.session.folder()?;
    let start = Start::now(".".as_ref());
    let frontends = frontends::of_unit(executor, unit, folder.path())?;
    let pass = frontends
        .compile_whole(&host_backend::output_flags(unit, folder.path()))
        .await?;
    if pass.output.is_none() {
        return Err(CompileError::Rejected(pass.diagnostics.into()));
    }
    let snapshot =
        kfarm_frontend::take_snapshot(&frontends, std::slice::from_ref(&pass), start, true)?;
    Ok(Object {
        pass,
        snapshot: Some(snapshot),
        split_debug: host_backend::read_split_debug(unit, folder.path())?,
    })
}
