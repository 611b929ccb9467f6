//! Asks a command's compiler for its plan.

use crate::error::CompileError;
use crate::session::Session;
use kfarm_compiler::{CommandLine, Compiler, Plan, Recipe, Unsupported};
use kfarm_process::Runner;
use tracing::debug;

/// Returns `None` if the program is no such compiler, or rejects the command.
pub async fn plan(
    session: &Session<'_>,
    compiler: Compiler,
    command: &CommandLine,
) -> Result<Option<Plan>, CompileError> {
    // The driver only lists its jobs, which is too quick to need a slot.
    let runner = Runner::new(session.settings.limits).with_temporary_folder(session.scratch()?);
    Ok(compiler.plan(command, runner).await?)
}

/// The plan for a command whose outputs kfarm is to write in the stock compiler's place. Its paths
/// are relative to the base folder, if there is one.
pub(crate) async fn plan_for_build(
    session: &Session<'_>,
    compiler: Compiler,
    command: &CommandLine,
) -> Result<Option<Plan>, CompileError> {
    let Some(mut plan) = plan(session, compiler, command).await? else {
        return Ok(None);
    };
    if let Some(flag) = command.flag_for_the_driver() {
        match plan.recipe {
            Some(Recipe::Offload { .. }) => return Err(Unsupported::from(flag).into()),
            Some(Recipe::Whole(_)) => {
                debug!("not caching the plain file: {flag}");
                plan.recipe = None;
            }
            Some(Recipe::Link(_)) | None => {}
        }
    }
    if let Some(recipe) = &mut plan.recipe {
        debug!("the plan is to {recipe}");
        if let Some(base) = &session.base {
            for unit in recipe.units_mut() {
                compiler.relocate(base, unit);
            }
        }
    }
    Ok(Some(plan))
}
