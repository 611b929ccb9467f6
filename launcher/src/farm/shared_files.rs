//! Asks an agent that shares this machine's files to run a unit's frontends, and checks that it saw the same ones.

use super::remote::{Ending, Remote};
use kfarm_agent::frontends::{Source, Survey, named_paths};
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Failure, FailureKind, Frontends, FrontendsResult, Toolchain};
use kfarm_toolchain::Unit;
use kfarm_transport::Fault;
use prost::Message;

/// All of a unit's other work waits for its frontends.
const WEIGHT: u64 = u64::MAX;

/// `None` if the frontends must run here. That includes a source with an error, whose messages then are this
/// machine's. The modules stay on the farm, and only an object is downloaded.
pub(super) async fn frontends(
    remote: &Remote<'_>,
    toolchain: Toolchain,
    unit: &Unit,
    to_object: bool,
) -> Result<Option<FrontendsResult>, Ending> {
    let job = Source::of_unit(unit).to_job().map(|job| Frontends { to_object, nonce: fastrand::u64(..), ..job });
    let Some((paths, job)) = job.and_then(|job| Some((named_paths(&job).ok()?, job))) else {
        return Ok(None);
    };
    let action = Action::new(toolchain, Kind::Frontends(job.clone()));
    let attempt = async |connection: &_| {
        let outcome = remote.try_execute(connection, &action, WEIGHT).await?;
        let listing = remote.store.blob(outcome.result.and_then(|result| result.output).as_ref()).await?;
        let result = FrontendsResult::decode(listing).map_err(Failure::invalid)?;
        connection
            .pull(
                &remote.store,
                result.passes.iter().filter(|_| to_object).filter_map(|pass| pass.output.clone()).collect(),
            )
            .await?;
        Ok(result)
    };
    let answer = remote.call(&[], async |connection| match attempt(connection).await {
        Err(Fault::Failed(failure)) if failure.kind() != FailureKind::QueueDown => Ok(None),
        other => other.map(Some),
    });
    let Some(result) = answer.await? else { return Ok(None) };
    let agrees = result.passes.len() == job.passes.len()
        && result.survey == Some(Survey::take(job.folder.as_ref(), &paths.folders, &result.files).digest);
    let mut usage = remote.usage.borrow_mut();
    *if agrees { &mut usage.farm_frontends } else { &mut usage.farm_frontends_rejected } += 1;
    Ok(agrees.then_some(result))
}
