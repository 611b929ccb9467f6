//! Asks clang's driver for a command's plan.

use crate::error::CompileError;
use crate::session::Session;
use kfarm_compiler::{CommandLine, Plan, PlanError, Recipe, UnknownFlag, clang};
use kfarm_process::Runner;
use kfarm_watch::Watch;
use tracing::debug;

/// The driver only lists its jobs, which is too quick to need a slot.
fn runner<'a>(session: &'a Session<'_>) -> Result<Runner<'a>, CompileError> {
    Ok(Runner::new(session.settings.limits).with_temporary_folder(session.scratch()?))
}

/// Returns `None` if the program is not clang, or rejects the command.
pub async fn plan(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Option<Plan>, CompileError> {
    Ok(clang::plan(command, runner(session)?).await?)
}

/// A plan for a command whose outputs kfarm is to write in the stock compiler's place. Its paths are relative
/// to any base folder, unless it has a precompiled header, whose paths are always absolute.
pub(crate) async fn for_build(
    session: &Session<'_>,
    command: &CommandLine,
    watch: Option<&Watch>,
) -> Result<Plan, CompileError> {
    let planned = clang::plan(command, runner(session)?.watched_by(watch)).await;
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
    Ok(plan)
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
