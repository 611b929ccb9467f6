//! Finds a step's result whose inputs are unchanged: in the cache, or else in a shared store.

use super::key::Key;
use super::made::Made;
use super::places::Move;
use super::shared::{self, Entry};
use super::stores::{ResultStore, StoreKind};
use super::{last_compile, record};
use crate::rare::rarely;
use crate::session::Session;
use crate::spans;
use crate::stats_delta::StatsDelta;
use kfarm_compiler::fortran;
use kfarm_inputs::InputSnapshot;
use kfarm_proto::{Digest, StepResult};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::io;
use std::time::Duration;
use tracing::debug;

struct Found {
    name: Digest,
    result: StepResult,
    hit: Made,
    /// The cache lacks the result in the form that it has here.
    is_new: bool,
    /// That of the shared store which had it.
    store_name: Option<String>,
}

/// The first half of `obtain`, for a key whose step is not at hand.
pub(crate) async fn find<S: ResultStore>(
    session: &Session<'_>,
    store: Option<&S>,
    key: &Key,
    accepts: impl Fn(&Made) -> bool,
) -> Option<Made> {
    let store = store.filter(|_| key.flaw.is_none())?;
    let _span = kfarm_telemetry::open(&format!("{} look-up", key.kind));
    let mut found = find_in(session, store, key, &accepts).await;
    if found.is_none() && S::KIND == StoreKind::Own && !key.is_private {
        found = rarely(|| find_shared(session, key, &accepts)).await;
    }
    let mut found = found?;
    if found.is_new {
        rarely(|| adopt(store, key, &mut found))
            .await
            .or_log("cannot keep a hit");
    }

    debug!("the {}'s look-up has a hit", key.kind);
    session.record(&StatsDelta::of_step(key.kind, true));
    let Found {
        name,
        result,
        mut hit,
        store_name,
        ..
    } = found;
    if let Some(source) = &key.source {
        let delta = hit.delta.insert(StatsDelta::of_hit(source, &result));
        store_name
            .into_iter()
            .for_each(|name| delta.note_origin(format!("a shared store, {name}")));
    }
    if let Some(cache) = &session.cache {
        spans::note_hit(cache, result.report.as_ref()).await;
        if key.source.is_some() {
            last_compile::note_hit(session, cache, key, &name, &result, &hit).await;
        }
    }
    Some(hit)
}

async fn find_in<S: ResultStore>(
    session: &Session<'_>,
    store: &S,
    key: &Key,
    accepts: &impl Fn(&Made) -> bool,
) -> Option<Found> {
    let names = store.list(&key.digest()).await;
    for name in &names {
        let Some(mut result) = store.result(name).await else {
            continue;
        };
        let Some(mut snapshot) = result.facts.take().map(InputSnapshot::from) else {
            continue;
        };
        let moved = Move::follow(key, &mut snapshot);
        let is_shared = S::KIND == StoreKind::Shared;
        let is_new = is_shared || moved.is_some();
        let cache = session.cache.as_ref();
        let holding = if is_new || S::KIND == StoreKind::OfAgents {
            snapshot
                .stamped(cache)
                .await
                .or_log("an earlier result does not count")
        } else {
            snapshot.holds(cache).await.then_some(snapshot)
        };
        if let Some(snapshot) = holding
            && let Some(mut hit) = record::to_made(store, &result).await
        {
            hit.snapshot = snapshot;
            hit.is_shared = is_shared;
            if moved.is_none_or(|moved| moved.apply(key, &mut hit).is_some()) && accepts(&hit) {
                return Some(Found {
                    name: name.clone(),
                    result,
                    hit,
                    is_new,
                    store_name: None,
                });
            }
        }
    }
    debug!(
        "the {}'s look-up misses, with {} earlier results under its key",
        key.kind,
        names.len()
    );
    None
}

async fn find_shared(
    session: &Session<'_>,
    key: &Key,
    accepts: &impl Fn(&Made) -> bool,
) -> Option<Found> {
    if session.missed_remotely.borrow().contains(&key.digest()) {
        return None;
    }
    for store in session.shared().all.iter() {
        debug!("asking {}", store.name);
        if let Some(mut found) = find_in(session, &Entry::new(session, store), key, accepts).await {
            for file in &mut found.hit.effects.written {
                file.follows_link &= !key.is_object(&file.path) && !fortran::is_module(&file.path);
            }
            shared::take_report(session, &mut found.hit).await;
            found.store_name = Some(store.name.to_string());
            return Some(found);
        }
    }
    session.missed_remotely.borrow_mut().insert(key.digest());
    None
}

async fn adopt(store: &impl ResultStore, key: &Key, found: &mut Found) -> io::Result<()> {
    let StepResult {
        facts,
        parts,
        files,
        ..
    } = record::of_made(Some(store), &found.hit, Duration::ZERO).await?;
    found.result = StepResult {
        facts,
        parts,
        files,
        ..std::mem::take(&mut found.result)
    };
    found.name = store.put(found.result.encode_to_vec()).await?;
    store.add(&key.digest(), found.name.clone()).await
}
