//! Asks a command's compiler for its plan.

use crate::error::CompileError;
use crate::manifest::KnownJobs;
use crate::session::Session;
use kfarm_compiler::{CommandLine, Compiler, Plan, PlanError, Recipe, UnknownFlag, clang};
use kfarm_inputs::{InputSnapshot, Observation, Subject};
use kfarm_process::Runner;
use tracing::debug;

/// A plan for a command whose outputs kfarm is to write in the stock compiler's place.
pub(crate) struct BuildPlan {
    /// Its paths are relative to the base folder, if there is one.
    pub plan: Plan,
    /// What the driver looked at to make the plan, if it was watched.
    pub inputs: Option<InputSnapshot>,
}

/// The driver only lists its jobs, which is too quick to need a slot.
fn runner<'a>(session: &'a Session<'_>) -> Result<Runner<'a>, CompileError> {
    Ok(Runner::new(session.settings.limits).with_temporary_folder(session.scratch()?))
}

/// Returns `None` if the program is no such compiler, or rejects the command.
pub async fn plan(
    session: &Session<'_>,
    compiler: Compiler,
    command: &CommandLine,
) -> Result<Option<Plan>, CompileError> {
    Ok(compiler.plan(command, runner(session)?).await?)
}

pub(crate) async fn plan_for_build(
    session: &Session<'_>,
    compiler: Compiler,
    command: &CommandLine,
) -> Result<BuildPlan, CompileError> {
    let (planned, observed) = if compiler.has_driver() {
        let observation = session.observe(Subject::Driver)?;
        let runner = runner(session)?.watched_by(observation.as_ref().map(Observation::watch));
        let planned = compiler.plan(command, runner).await;
        match observation {
            Some(observation) => (planned, observation.finish(session.cache.as_ref()).await),
            None => (planned, None),
        }
    } else {
        (
            compiler
                .plan(command, Runner::new(session.settings.limits))
                .await,
            None,
        )
    };

    let mut plan = match planned.and_then(|plan| checked(plan.unwrap_or_default(), command)) {
        Ok(plan) if plan.recipe.is_none() && command.is_compile() => Plan::of_whole_command(None),
        Ok(plan) => plan,
        Err(PlanError::Unsupported(reason)) if command.is_compile() => {
            Plan::of_whole_command(Some(reason))
        }
        Err(error) => return Err(error.into()),
    };
    adapt(session, compiler, command, &mut plan);
    Ok(BuildPlan {
        plan,
        inputs: observed.map(|observed| observed.snapshot),
    })
}

/// The plan for the jobs that the driver is known to list for the command.
pub(crate) fn plan_of_known_jobs(
    session: &Session<'_>,
    command: &CommandLine,
    known: KnownJobs,
) -> Result<BuildPlan, CompileError> {
    let mut plan = clang::plan_of_jobs(known.jobs, known.diagnostics)?;
    adapt(session, Compiler::Clang, command, &mut plan);
    Ok(BuildPlan {
        plan,
        inputs: Some(known.inputs),
    })
}

/// Fits the plan's units to the base folder, or else to a precompiled header, whose paths are
/// always absolute.
fn adapt(session: &Session<'_>, compiler: Compiler, command: &CommandLine, plan: &mut Plan) {
    let Some(recipe) = &mut plan.recipe else {
        return;
    };
    debug!("the plan is to {recipe}");
    for unit in recipe.units_mut() {
        unit.precompiled.clone_from(&command.precompiled);
        if let (Some(base), None) = (&session.base, &unit.precompiled) {
            compiler.relocate(base, unit);
        }
    }
}

/// Takes back a plan whose jobs are not all that the command does.
fn checked(mut plan: Plan, command: &CommandLine) -> Result<Plan, PlanError> {
    let reason = match &plan.recipe {
        None | Some(Recipe::Command(_) | Recipe::Link(_)) => return Ok(plan),
        // Splitting is worth a run of the driver at each compile, if its file can be mended after it.
        Some(recipe)
            if command.database().is_some_and(|file| {
                matches!(recipe, Recipe::Whole(_))
                    || file == "-"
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
    if !matches!(plan.recipe, Some(Recipe::Whole(_))) {
        return Err(PlanError::Unsupported(reason.into()));
    }
    debug!("caching the command whole: {reason}");
    plan.recipe = None;
    Ok(plan)
}
