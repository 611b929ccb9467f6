//! Serves a whole command from the source manifest.

use super::key::Cached;
use super::results;
use crate::console::{show, show_output};
use crate::effects;
use crate::manifest::last_compile;
use crate::self_check::{MESSAGES, Outputs};
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use kfarm_cache::Manifest;
use kfarm_inputs::{Effects, InputSnapshot, path_of, text_of};
use kfarm_process::{Finished, was_killed};
use kfarm_proto::{Facts, ManifestEntry};
use kfarm_telemetry::OrLog;
use std::io::{self, IsTerminal};
use std::path::Path;
use tracing::debug;

/// Writes the command's outputs and prints its messages, if the cache has them. A hit that is to be
/// checked is only noted, for `confirm`.
pub(crate) async fn repeat(session: &Session<'_>, cached: &Cached<'_>) -> bool {
    let _span = kfarm_telemetry::open("source look-up");
    let entries = cached.manifest.entries().await;
    for entry in &entries {
        if holds(cached, entry).await
            && let Some(is_done) = replay(session, cached, entry).await
        {
            return is_done;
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

/// Does what the command did, for an entry whose inputs are known to be unchanged. Returns `None` if the
/// entry is of no use, and `false` if it waits for its check.
pub(super) async fn replay(
    session: &Session<'_>,
    cached: &Cached<'_>,
    entry: &ManifestEntry,
) -> Option<bool> {
    let result = entry.command.as_ref()?;
    if result.is_fallback && session.settings.strict {
        return None;
    }
    if !entry.diagnostics.is_empty() && result.terminal != Some(results::terminal()) {
        debug!("an earlier result does not count: its messages are for another terminal");
        return None;
    }

    let mut effects = effects::load(cached.cache, result).await?;
    if session.check.is_on {
        let outputs = outputs_of(&effects, &result.standard_output, &entry.diagnostics);
        cached.to_check.replace(Some((entry.clone(), outputs)));
        return Some(false);
    }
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
    show_output(&result.standard_output);
    show(&entry.diagnostics);
    note_hit(session, cached, entry).await;
    Some(true)
}

async fn note_hit(session: &Session<'_>, cached: &Cached<'_>, entry: &ManifestEntry) {
    for (object, entry) in objects(cached, entry) {
        last_compile::note_hit(cached.cache, object, &entry).await;
    }
    session.record(&StatsDelta::of_hit(cached.source(), entry));
}

fn outputs_of(effects: &Effects, stdout: &[u8], stderr: &[u8]) -> Outputs {
    let mut outputs = effects::outputs(effects);
    outputs.insert(MESSAGES.into(), [stdout, stderr].concat());
    outputs
}

/// Compares a run with the hit that waits for its check, if there is one. Returns whether that hit was
/// right.
pub(super) async fn confirm(
    session: &Session<'_>,
    cached: &Cached<'_>,
    manifest: &Manifest<'_, kfarm_proto::Manifest>,
    effects: &Effects,
    finished: &Finished,
) -> bool {
    let Some((entry, expected)) = cached
        .to_check
        .take()
        .filter(|_| !was_killed(finished.status))
    else {
        return false;
    };
    let mut fresh = outputs_of(effects, &finished.stdout, &finished.stderr);
    let again = async || {
        let mut outputs = Outputs::new();
        if let Ok(run) = session
            .capture(results::STAGE, &mut cached.whole.run.command())
            .await
        {
            let files = effects.written.iter().map(|file| &file.path);
            outputs.extend(files.filter_map(|path| Some((path.clone(), text_of(path)?))));
            // A terminal's colours and width are not those of a pipe.
            let printed = if io::stderr().is_terminal() {
                finished
            } else {
                &run
            };
            outputs.insert(
                MESSAGES.into(),
                [&printed.stdout[..], &printed.stderr].concat(),
            );
        }
        outputs
    };
    // A compiler may leave a module alone that is already right.
    for (path, contents) in &expected {
        if finished.status.success()
            && !fresh.contains_key(path)
            && text_of(path).as_ref() == Some(contents)
        {
            fresh.insert(path.clone(), contents.clone());
        }
    }
    if session.check.finds_wrong(&expected, &fresh, again).await {
        manifest.clear().await;
        return false;
    }
    note_hit(session, cached, &entry).await;
    true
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
