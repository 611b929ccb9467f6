//! Turns what a step made into a stored result, and back. No output is in memory whole.

use super::made::Made;
use super::stores::ResultStore;
use kfarm_inputs::{Written, path_of};
use kfarm_process::Spool;
use kfarm_proto::{StepOutput, StepResult};

use std::io;
use std::time::Duration;

async fn load(store: &impl ResultStore, output: &StepOutput) -> Option<Spool> {
    let Some((first, others)) = output.blobs.split_first() else {
        return Some(Spool::of(output.contents.clone()));
    };
    let contents = Spool::of(store.get(first).await?);
    for blob in others {
        contents.write(None, &store.get(blob).await?);
    }
    contents.open(|_| Ok(())).is_ok().then_some(contents)
}

pub(super) async fn of_made(
    store: Option<&impl ResultStore>,
    made: &Made,
    worked: Duration,
) -> io::Result<StepResult> {
    let put = store.map(|store| async |blob| store.put(blob).await);
    let mut result = StepResult {
        facts: Some(made.snapshot.as_message().clone()),
        millis: worked.as_millis() as u64,
        report: made.report.clone(),
        ..made.effects.to_result(put.as_ref()).await?
    };
    if let Some(delta) = &made.delta {
        delta.describe_in(&mut result);
    }
    for (name, part) in &made.parts {
        result
            .parts
            .push(part.to_output(name.as_ref(), put.as_ref()).await?);
    }
    Ok(result)
}

/// Returns `None` if the store has lost one of the outputs.
pub(crate) async fn to_made(store: &impl ResultStore, result: &StepResult) -> Option<Made> {
    let mut made = Made {
        saved: Some(Duration::from_millis(result.millis)),
        report: result.report.clone(),
        ..Made::default()
    };
    for part in &result.parts {
        made = made.with(str::from_utf8(&part.name).ok()?, load(store, part).await?);
    }
    for file in &result.files {
        made.effects.written.push(Written {
            path: path_of(&file.name).into(),
            contents: load(store, file).await?,
            is_executable: file.is_executable,
            follows_link: file.follows_link,
        });
    }
    made.effects
        .removed
        .extend(result.removed.iter().map(|path| path_of(path).into()));
    Some(made)
}
