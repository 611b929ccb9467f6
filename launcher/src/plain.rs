//! Sends a plain C or C++ file to the farm: all of it where an agent shares the files, and else its backend.

use crate::assemble::result_of;
use crate::stats::Tally;
use crate::stop::Stop;
use crate::unit::{Compiled, UnitCompile};
use kfarm_proto::Pass;

/// `None` if the stock compiler should do it. That is no fallback, since the file has no offload code.
pub(crate) async fn compile(compile: &UnitCompile<'_>, separable: bool) -> Result<Option<Compiled>, Stop> {
    let pass = match compile.farm.frontends(compile.unit, true).await? {
        Some(shared) => shared.passes.into_iter().next(),
        None if separable && !compile.farm.is_lost() => match through_backend(compile).await {
            Err(Stop::Fallback(_)) => None,
            other => other?,
        },
        None => None,
    };
    let Some(pass) = pass else { return Ok(None) };
    Ok(Some(Compiled {
        object: compile.farm.store().blob(pass.output.as_ref()).await?.into(),
        depfile: compile.depfile([&pass]),
        diagnostics: pass.diagnostics.into(),
        tally: Tally::of_plain_compile(),
    }))
}

/// The host pass, with the object as its output.
async fn through_backend(compile: &UnitCompile<'_>) -> Result<Option<Pass>, Stop> {
    let folder = compile.session.folder()?;
    let (pass, host) = compile.frontends(folder.path()).host().await?;
    if host.is_none() {
        return Err(Stop::Rejected(pass.diagnostics.into()));
    }
    let (action, weight) = compile.host_backend(&pass).await?;
    let Some(outcome) = compile.farm.execute_on_farm(&action, weight).await? else { return Ok(None) };
    let result = result_of(Some(&outcome))?;
    // Only a backend that has the source can say where in it a warning belongs.
    Ok(result.diagnostics.is_empty().then(|| Pass { output: result.output.clone(), ..pass }))
}
