//! Gets a unit's frontends from a farm: from its manifest, from an agent that shares this machine's
//! files, or from one that is sent them. The result counts only if the agent saw the files that this
//! machine sees.

use super::remote::{Ending, Remote};
use super::sent_files::SentFiles;
use crate::session::Session;
use kfarm_compiler::Unit;
use kfarm_frontend::{Source, check_flags};
use kfarm_inputs::InputSnapshot;
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, ActionResult, Failure, FailureKind, Frontends, FrontendsResult, Origin, Task, Toolchain,
};
use kfarm_telemetry::{OrLog, meter};
use kfarm_transport::{Connection, Fault};
use prost::Message;
use std::time::Duration;
use tracing::debug;

/// Frontends go first in the queue, since all of a unit's other work waits for them.
const WEIGHT: u64 = u64::MAX;
const RUNS_HERE: &str = "running the frontends here";

enum Answer {
    Done(Box<FrontendsResult>, Origin),
    RunHere,
    /// No agent shares the files, and one would take them.
    SendFiles,
}

/// Returns `None` if the frontends must run here. That includes a source with an error, whose
/// messages then come from this machine. With `afresh`, the farm's manifest does not count.
pub(super) async fn frontends(
    session: &Session<'_>,
    remote: &Remote<'_>,
    toolchain: &Toolchain,
    unit: &Unit,
    to_object: bool,
    afresh: bool,
) -> Result<Option<(FrontendsResult, Origin)>, Ending> {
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
    let mut answer = ask(remote, toolchain, &job, None, afresh).await?;
    if matches!(answer, Answer::SendFiles)
        && let Some(files) = SentFiles::of(session, unit, job.clone()).await
    {
        answer = ask(remote, toolchain, &job, Some(&files), afresh).await?;
    }
    match answer {
        Answer::Done(result, origin) => Ok(Some((*result, origin))),
        Answer::RunHere | Answer::SendFiles => Ok(None),
    }
}

async fn ask(
    remote: &Remote<'_>,
    toolchain: &Toolchain,
    job: &Frontends,
    files: Option<&SentFiles>,
    afresh: bool,
) -> Result<Answer, Ending> {
    let for_agent = files.map_or(job, |files| &files.job).clone();
    let action = Action::new(toolchain.clone(), Kind::Frontends(for_agent));
    let answer = remote.call(&[], async |connection| {
        match find_or_run(remote, connection, &action, job, files, afresh).await {
            Err(Fault::Failed(failure)) if !is_worth_a_wait(remote, &failure) => {
                debug!("{RUNS_HERE}: {failure}");
                Ok(Answer::RunHere)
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
    files: Option<&SentFiles>,
    afresh: bool,
) -> Result<Answer, Fault> {
    let known = connection.farm().find_frontends(action.clone()).await?;
    let known = known.into_inner();
    let may_send = known.takes_files && remote.settings.sends_files && files.is_none();
    if remote.settings.manifest && !afresh {
        for entry in known.results {
            let worked = Duration::from_millis(entry.millis);
            let accepted = accept(remote, connection, job, entry).await;
            if let Some(Some(result)) = accepted.or_log("an entry of the farm's manifest is a miss")
            {
                debug!("the farm's manifest has the frontends' result");
                let mut usage = remote.usage.borrow_mut();
                usage.farm_source_hits += 1;
                usage.time_saved_seconds += worked.as_secs_f64();
                meter::add(worked);
                return Ok(Answer::Done(result.into(), Origin::Cache));
            }
        }
    }
    if let Some(files) = files {
        let count = files.upload(connection).await?;
        remote.usage.borrow_mut().farm_files_sent += count;
    }
    let task = Task {
        action: Some(action.clone()),
        weight: WEIGHT,
        afresh,
    };
    let outcome = match remote.try_execute(connection, &task).await {
        Err(Fault::Failed(failure)) if may_send && is_for_want_of_a_share(&failure) => {
            debug!("sending the files: {failure}");
            return Ok(Answer::SendFiles);
        }
        other => other?,
    };
    let result = outcome.result.unwrap_or_default();
    let worked = Duration::from_millis(result.millis);
    let result = accept(remote, connection, job, result).await?;
    let mut usage = remote.usage.borrow_mut();
    if let Some(result) = result {
        debug!("an agent ran the frontends");
        usage.farm_frontends += 1;
        meter::add(worked);
        return Ok(Answer::Done(result.into(), Origin::Executed));
    }
    debug!("the agent saw other files");
    usage.farm_frontends_rejected += 1;
    Ok(if may_send {
        Answer::SendFiles
    } else {
        Answer::RunHere
    })
}

/// A header that the agent lacks looks like an error in the source. The preprocessor, which lists
/// the files to send, tells most true errors apart.
fn is_for_want_of_a_share(failure: &Failure) -> bool {
    matches!(
        failure.kind(),
        FailureKind::NoAgent | FailureKind::Invalid | FailureKind::Compiler
    )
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
