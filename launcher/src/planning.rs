//! Asks clang's driver for a command's plan.

use crate::error::CompileError;
use crate::listing;
use crate::session::Session;
use kfarm_compiler::{CommandLine, Plan, PlanError, Recipe, UnknownFlag, clang};
use kfarm_inputs::InputSnapshot;
use std::cell::RefCell;
use tracing::debug;

/// Returns `None` if the program is not clang, or rejects the command.
pub async fn plan(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Option<Plan>, CompileError> {
    let ask = async |command: &CommandLine| clang::ask(command, listing::runner(session)?).await;
    Ok(clang::plan(command, &ask).await?)
}

/// A plan for a command whose outputs kfarm is to write in the stock compiler's place. Its paths are relative
/// to any base folder, unless it has a precompiled header, whose paths are always absolute. Also returns what the driver saw.
pub(crate) async fn for_build(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<(Plan, InputSnapshot), CompileError> {
    let seen = RefCell::new(InputSnapshot::default());
    let ask = async |command: &CommandLine| {
        let (jobs, snapshot) = listing::obtain(session, command).await?;
        seen.borrow_mut().depend_on(&snapshot);
        Ok(jobs)
    };
    let planned = clang::plan(command, &ask).await;
    let mut plan = match planned.and_then(|plan| checked(plan.unwrap_or_default(), command)) {
        Ok(plan) if plan.recipe.is_none() && command.is_compile() => Plan::of_whole_command(None),
        Ok(plan) => plan,
        Err(PlanError::Unsupported(reason)) if command.is_compile() => {
            Plan::of_whole_command(Some(reason))
        }
        Err(error) => return Err(error.into()),
    };
    // Only a watch can tell what the tools for a bundle depend on, and only OpenMP has precompiled headers of kfarm's.
    let is_beyond_reach = session.watch_method().is_none()
        || command.precompiled.is_some()
        || command.values("-cuid=").next().is_some();
    if is_beyond_reach && plan.units().iter().any(|unit| unit.bundler.is_some()) {
        plan = Plan::of_whole_command(None);
    }
    if let Some(recipe) = &mut plan.recipe {
        debug!("the plan is to {recipe}");
        for unit in recipe.units_mut() {
            unit.precompiled.clone_from(&command.precompiled);
            if let (Some(base), None) = (&session.base, &unit.precompiled) {
                clang::relocate(base, unit);
            }
        }
    }
    Ok((plan, seen.into_inner()))
}

/// Takes back a plan whose jobs are not all that the command does.
fn checked(mut plan: Plan, command: &CommandLine) -> Result<Plan, PlanError> {
    let reason = match &plan.recipe {
        None | Some(Recipe::Command(_) | Recipe::Link(_)) => return Ok(plan),
        // Splitting is worth a run of the driver at each compile, if its file can be mended after it.
        Some(recipe)
            if command.database().is_some_and(|file| {
                matches!(recipe, Recipe::Plain(_))
                    || file == std::path::Path::new("-")
                    || file.exists() && !file.is_file()
            }) =>
        {
            UnknownFlag("-MJ".into())
        }
        Some(_) => match command.flag_for_the_driver() {
            Some(flag) => flag,
            None => return Ok(plan),
        },
    };
    if !matches!(plan.recipe, Some(Recipe::Plain(_))) {
        return Err(PlanError::Unsupported(reason.into()));
    }
    debug!("caching the command whole: {reason}");
    plan.recipe = None;
    Ok(plan)
}
