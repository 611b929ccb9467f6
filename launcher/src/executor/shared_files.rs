//! Gets a unit's frontends from a farm: from its manifest, or from an agent that shares this machine's files. Either
//! way the result counts only if the files that the agent saw are those that this machine sees.

use super::remote::{Ending, Remote};
use kfarm_agent::facts;
use kfarm_agent::frontends::{Source, check_flags};
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, ActionResult, Failure, FailureKind, Frontends, FrontendsResult, Toolchain};
use kfarm_toolchain::Unit;
use kfarm_transport::{Connection, Fault};
use prost::Message;

/// All of a unit's other work waits for its frontends.
const WEIGHT: u64 = u64::MAX;

/// `None` if the result is for other files. The modules stay on the farm, and only an object is downloaded.
async fn accept(
    remote: &Remote<'_>,
    connection: &Connection,
    job: &Frontends,
    result: ActionResult,
) -> Result<Option<FrontendsResult>, Fault> {
    connection.pull(&remote.store, result.output.iter().cloned().collect()).await?;
    let result = FrontendsResult::decode(remote.store.blob(result.output.as_ref()).await?).map_err(Failure::invalid)?;
    let holds = result.facts.as_ref().is_some_and(|found| facts::hold(found, job.folder.as_ref()));
    if !holds || result.passes.len() != job.passes.len() {
        return Ok(None);
    }
    let objects = result.passes.iter().filter(|_| job.to_object).filter_map(|pass| pass.output.clone());
    connection.pull(&remote.store, objects.collect()).await?;
    Ok(Some(result))
}

/// `None` if the frontends must run here. That includes a source with an error, whose messages then are this machine's.
pub(super) async fn frontends(
    remote: &Remote<'_>,
    toolchain: Toolchain,
    unit: &Unit,
    to_object: bool,
) -> Result<Option<FrontendsResult>, Ending> {
    let Some(job) = Source::of_unit(unit).to_job().filter(|job| check_flags(job).is_ok()) else { return Ok(None) };
    let job = Frontends { to_object, nonce: fastrand::u64(..), contents: facts::digest_of(&unit.source), ..job };
    let action = Action::new(toolchain, Kind::Frontends(job.clone()));
    let attempt = async |connection: &Connection| {
        if remote.settings.manifest {
            for known in connection.farm().find_frontends(action.clone()).await?.into_inner().results {
                // An entry that has lost a blob is a miss.
                if let Ok(Some(result)) = accept(remote, connection, &job, known).await {
                    remote.usage.borrow_mut().farm_source_hits += 1;
                    return Ok(Some(result));
                }
            }
        }
        let outcome = remote.try_execute(connection, &action, WEIGHT).await?;
        let result = accept(remote, connection, &job, outcome.result.unwrap_or_default()).await?;
        let mut usage = remote.usage.borrow_mut();
        *if result.is_some() { &mut usage.farm_frontends } else { &mut usage.farm_frontends_rejected } += 1;
        Ok(result)
    };
    let answer = remote.call(&[], async |connection| match attempt(connection).await {
        // Agents that are yet to come may share the files.
        Err(Fault::Failed(failure)) if failure == Failure::empty_farm() && !remote.settings.patience.is_zero() => {
            Err(failure.into())
        }
        Err(Fault::Failed(failure)) if failure.kind() != FailureKind::QueueDown => Ok(None),
        other => other,
    });
    answer.await
}
