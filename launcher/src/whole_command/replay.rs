//! Serves a whole command from the source manifest.

use super::key::Cached;
use super::results;
use crate::console::{show, show_output};
use crate::effects;
use crate::manifest::last_compile;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use kfarm_inputs::{InputSnapshot, path_of};
use kfarm_proto::{Facts, ManifestEntry};
use kfarm_telemetry::OrLog;
use std::path::Path;
use tracing::debug;

/// Writes the command's outputs and prints its messages, if the cache has them.
pub(crate) async fn repeat(session: &Session<'_>, cached: &Cached<'_>) -> bool {
    let _span = kfarm_telemetry::open("source look-up");
    let entries = cached.manifest.entries().await;
    for entry in &entries {
        if holds(cached, entry).await && replay(session, cached, entry).await.is_some() {
            return true;
        }
    }
    debug!(
        "the whole command is not cached, with {} earlier results for these sources and flags",
        entries.len()
    );
    false
}

async fn holds(cached: &Cached<'_>, entry: &ManifestEntry) -> bool {
    match cached.cache.message::<Facts>(entry.facts.as_ref()).await {
        Some(facts) => {
            InputSnapshot::from(facts)
                .holds(Path::new("."), Some(cached.cache))
                .await
        }
        None => false,
    }
}

/// Does what the command did, for an entry whose inputs are known to be unchanged.
pub(super) async fn replay(
    session: &Session<'_>,
    cached: &Cached<'_>,
    entry: &ManifestEntry,
) -> Option<()> {
    let result = entry.command.as_ref()?;
    if result.is_fallback && session.settings.strict {
        return None;
    }
    if !entry.diagnostics.is_empty() && result.terminal != Some(results::terminal()) {
        debug!("an earlier result does not count: its messages are for another terminal");
        return None;
    }

    let mut effects = effects::load(cached.cache, result).await?;
    for file in &mut effects.written {
        if let Some(respelled) = cached.respelled(file) {
            file.contents = respelled;
        }
        // An assembler removes an old object first, but only if it finds one.
        file.follows_link &= !cached.is_object(&file.path);
    }
    debug!(
        "the source manifest has a hit for {}",
        cached.source().display()
    );
    if session.settings.writes_outputs() {
        effects::apply(&effects).or_log("cannot use the hit")?;
    }
    for (object, entry) in objects(cached, entry) {
        last_compile::note_hit(cached.cache, object, &entry).await;
    }
    show_output(&result.standard_output);
    show(&entry.diagnostics);
    session.record(&StatsDelta::of_hit(cached.source(), entry));
    Some(())
}

/// Each object that `kfarm explain` may be asked about, with the entry as it is for that object.
pub(super) fn objects<'a>(
    cached: &Cached<'_>,
    entry: &'a ManifestEntry,
) -> Vec<(&'a Path, ManifestEntry)> {
    let files = entry.command.iter().flat_map(|result| &result.files);
    files
        .filter(|file| cached.is_object(path_of(&file.path)))
        .map(|file| {
            (
                path_of(&file.path),
                ManifestEntry {
                    object: file.contents.clone(),
                    ..entry.clone()
                },
            )
        })
        .collect()
}
