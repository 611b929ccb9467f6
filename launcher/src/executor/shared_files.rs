//! Gets a unit's frontends from a farm: from its manifest, or from an agent that shares this
//! machine's files. Either way the result counts only if the agent saw the files that this machine
//! sees.

use super::remote::{Ending, Remote};
use kfarm_compiler::Unit;
use kfarm_frontend::{Source, check_flags};
use kfarm_inputs::InputSnapshot;
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, ActionResult, Failure, FailureKind, Frontends, FrontendsResult, Toolchain,
};
use kfarm_telemetry::OrLog;
use kfarm_transport::{Connection, Fault};
use prost::Message;
use tracing::debug;

/// Frontends go first in the queue, since all of a unit's other work waits for them.
const WEIGHT: u64 = u64::MAX;
const RUNS_HERE: &str = "running the frontends here";

/// Returns `None` if the frontends must run here. That includes a source with an error, whose
/// messages then come from this machine.
pub(super) async fn frontends(
    remote: &Remote<'_>,
    toolchain: Toolchain,
    unit: &Unit,
    to_object: bool,
) -> Result<Option<FrontendsResult>, Ending> {
    // The header's text would give the same program, but not the same bytes.
    if unit.precompiled.is_some() {
        debug!("{RUNS_HERE}, since the precompiled header is here");
        return Ok(None);
    }
    let Some(job) = Source::of_unit(unit).to_job() else {
        debug!("{RUNS_HERE}, since a path or a flag is not UTF-8");
        return Ok(None);
    };
    if check_flags(&job).or_log(RUNS_HERE).is_none() {
        return Ok(None);
    }
    let job = Frontends {
        to_object,
        nonce: fastrand::u64(..),
        contents: kfarm_inputs::digest_of(&unit.source),
        ..job
    };
    let action = Action::new(toolchain, Kind::Frontends(job.clone()));
    let answer = remote.call(&[], async |connection| {
        match find_or_run(remote, connection, &action, &job).await {
            Err(Fault::Failed(failure)) if !is_worth_a_wait(remote, &failure) => {
                debug!("{RUNS_HERE}: {failure}");
                Ok(None)
            }
            other => other,
        }
    });
    answer.await
}

fn is_worth_a_wait(remote: &Remote<'_>, failure: &Failure) -> bool {
    // Agents that are yet to come may share the files.
    let expects_agents = *failure == Failure::empty_farm() && !remote.settings.patience.is_zero();
    expects_agents || failure.kind() == FailureKind::QueueDown
}

async fn find_or_run(
    remote: &Remote<'_>,
    connection: &Connection,
    action: &Action,
    job: &Frontends,
) -> Result<Option<FrontendsResult>, Fault> {
    if remote.settings.manifest {
        let known = connection.farm().find_frontends(action.clone()).await?;
        for entry in known.into_inner().results {
            let accepted = accept(remote, connection, job, entry).await;
            if let Some(Some(result)) = accepted.or_log("an entry of the farm's manifest is a miss")
            {
                debug!("the farm's manifest has the frontends' result");
                remote.usage.borrow_mut().farm_source_hits += 1;
                return Ok(Some(result));
            }
        }
    }
    let outcome = remote.try_execute(connection, action, WEIGHT).await?;
    let result = accept(remote, connection, job, outcome.result.unwrap_or_default()).await?;
    if result.is_some() {
        debug!("an agent ran the frontends");
        remote.usage.borrow_mut().farm_frontends += 1;
    } else {
        debug!("{RUNS_HERE}, since the agent saw other files");
        remote.usage.borrow_mut().farm_frontends_rejected += 1;
    }
    Ok(result)
}

/// Returns `None` if the result is for other files. Modules stay on the farm, and only an object is
/// downloaded.
async fn accept(
    remote: &Remote<'_>,
    connection: &Connection,
    job: &Frontends,
    result: ActionResult,
) -> Result<Option<FrontendsResult>, Fault> {
    connection
        .pull(&remote.store, Vec::from_iter(result.output.clone()))
        .await?;
    let encoded = remote.store.blob(result.output.as_ref()).await?;
    let result = FrontendsResult::decode(encoded).map_err(Failure::invalid)?;
    let Some(snapshot) = result.facts.clone().map(InputSnapshot::from) else {
        return Ok(None);
    };
    if !snapshot
        .holds(job.folder.as_ref(), remote.settings.cache().as_ref())
        .await
        || result.passes.len() != job.passes.len()
    {
        return Ok(None);
    }
    if job.to_object {
        let objects = result.passes.iter().filter_map(|pass| pass.output.clone());
        connection.pull(&remote.store, objects.collect()).await?;
    }
    Ok(Some(result))
}
