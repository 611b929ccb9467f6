//! Finds a step's result whose inputs are unchanged, or else runs the step and keeps what it made.

use super::key::Key;
use super::look_up::find;
use super::made::Made;
use super::stores::{ResultStore, StoreKind};
use super::{costs, last_compile, places, record, shared};
use crate::rare::rarely;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use kfarm_inputs::{Cause, Uncached, is_in_file};

use prost::Message;
use std::io;

use std::time::Duration;
use tracing::debug;

pub(crate) trait Step {
    type Error;

    /// The statistics count a check of its hits even if that finds nothing.
    const IS_WORK: bool = true;

    fn key(&self) -> &Key;

    /// `is_repeat` says that only the self-check wants this run, so that it must print nothing.
    async fn run(&self, is_repeat: bool) -> Result<Made, Self::Error>;

    /// For a condition on a hit that no snapshot can state.
    fn accepts(&self, _hit: &Made) -> bool {
        true
    }
}

pub(crate) async fn obtain<S: Step>(session: &Session<'_>, step: &S) -> Result<Made, S::Error> {
    obtain_from(session, session.manifest_cache(), step).await
}

pub(crate) async fn obtain_from<S: Step>(
    session: &Session<'_>,
    store: Option<&impl ResultStore>,
    step: &S,
) -> Result<Made, S::Error> {
    let key = step.key();
    let mut hit = find(session, store, key, |hit| step.accepts(hit)).await;
    if let Some(hit) = hit.take_if(|_| !session.check.is_on) {
        return Ok(hit);
    }

    rarely(|| run_and_keep(session, store, step, hit)).await
}

/// `hit` is one that the self-check is to compare.
async fn run_and_keep<S: Step>(
    session: &Session<'_>,
    store: Option<&impl ResultStore>,
    step: &S,
    hit: Option<Made>,
) -> Result<Made, S::Error> {
    let key = step.key();
    let is_complete = |made: &Result<Made, _>| made.as_ref().is_ok_and(|made| made.status == 0);
    let (made, cost) = costs::metered(
        session.cache.as_ref(),
        key,
        Box::pin(step.run(false)),
        is_complete,
    )
    .await;
    let mut made = made?;
    if let Some((hit, store)) = hit.filter(|_| !made.was_cut_short).zip(store) {
        if !is_wrong(session, step, &hit, &made).await {
            made.delta = hit.delta;
            return Ok(made);
        }
        store.forget(&key.digest()).await;
    }

    session.record(&StatsDelta::of_step(key.kind, false));
    let reason = keep(session, store, key, &mut made, cost.time()).await;
    let reason = reason.unwrap_or_else(|error| Some(Uncached::new("cache-error", error)));
    match &reason {
        Some(reason) => debug!("not keeping the {}'s result: {}", key.kind, reason.message),
        None => debug!("keeping the {}'s result", key.kind),
    }
    if let Some(source) = &key.source {
        let delta = made
            .delta
            .get_or_insert_with(|| StatsDelta::of_plain_compile(source, false));
        if let Some(reason) = reason {
            delta.note_uncached(source, &reason);
        }
    }
    Ok(made)
}

async fn is_wrong<S: Step>(session: &Session<'_>, step: &S, hit: &Made, fresh: &Made) -> bool {
    let outputs = |made: &Made| made.outputs(step.key().object.as_deref());
    let mut found = outputs(fresh);
    // A compiler may leave an output alone that is already right.
    for file in hit
        .effects
        .written
        .iter()
        .filter(|_| fresh.is_delivered && fresh.status == 0)
    {
        if !found.contains_key(&file.path) && is_in_file(&file.contents, &file.path) {
            found.insert(file.path.clone(), file.contents.clone());
        }
    }
    let again = async || {
        Box::pin(step.run(true))
            .await
            .as_ref()
            .map(outputs)
            .unwrap_or_default()
    };
    session
        .check
        .finds_wrong(&outputs(hit), &found, again, S::IS_WORK)
        .await
}

/// Returns the reason if the result is not fit to keep.
async fn keep<S: ResultStore>(
    session: &Session<'_>,
    store: Option<&S>,
    key: &Key,
    made: &mut Made,
    worked: Duration,
) -> io::Result<Option<Uncached>> {
    if made.status != 0 {
        let message = format!("the compiler failed with status {}", made.status);
        return Ok(Some(Uncached::new(Uncached::FAILED, message)));
    }
    let Some(store) = store else {
        return Ok(Some(Uncached::turned_off()));
    };
    let mut flaw = key.flaw.clone().or(made.snapshot.why_unrepeatable());
    if flaw.is_none()
        && !key
            .contents
            .iter()
            .all(|source| made.snapshot.has_read(source))
    {
        flaw = Some(Cause::Changed.because("the source changed during the compile"));
    }
    if flaw.is_some() && key.source.is_none() {
        return Ok(flaw);
    }
    // Messages quote the source, in the locale's signs.
    if made.has_printed() {
        made.snapshot.heed_comments(|_| true);
    } else {
        made.snapshot.overlook_locale();
    }
    places::note(key, made)?;
    if flaw.is_none() && S::KIND == StoreKind::Own && !key.is_private && !made.is_private {
        shared::publish(session, key, made, worked).await;
    }
    // `kfarm explain` compares the next compile with this one, even if it can be no hit.
    let result = record::of_made(flaw.is_none().then_some(store), made, worked).await?;
    let name = store.put(result.encode_to_vec()).await?;
    if let Some(cache) = session.cache.as_ref().filter(|_| key.source.is_some()) {
        last_compile::note_run(session, cache, key, &name, &result, made).await?;
    }
    if flaw.is_none() {
        store.add(&key.digest(), name).await?;
    }
    Ok(flaw)
}
