//! Records why an object's last compile missed, for `kfarm explain`. The reasons are worked out at
//! that compile, while they can still be seen.

use super::key::Key;
use super::made::{Made, OBJECT};
use crate::outputs::folder_of;
use crate::session::Session;
use crate::spans;
use crate::stats_delta::StatsDelta;
use kfarm_cache::{Area, DiskCache};
use kfarm_inputs::{InputSnapshot, machine, path_of};
use kfarm_proto::{Digest, Identity, LastCompile, StepResult};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAX_REASONS: usize = 20;
const FLAG: &str = "flag";

/// Returns `None` if the cache knows no compile of the object.
pub async fn find(cache: &DiskCache, object: &Path) -> Option<LastCompile> {
    cache.read_record(Area::Compiles, &place(object)?).await
}

fn place(object: &Path) -> Option<Digest> {
    let folder =
        fs_err::canonicalize(folder_of(object)).or_log("cannot find the object's folder")?;
    Some(Digest::of(
        folder.join(object.file_name()?).as_os_str().as_bytes(),
    ))
}

/// Finds the same source's compile in any checkout.
fn place_of_twin(key: &Key, object: &Path) -> Digest {
    let name = Digest::of(object.file_name().unwrap_or_default().as_bytes());
    Digest::of_all(key.codes.iter().chain([&name]))
}

/// A record for each of the step's objects.
fn records<'a>(
    session: &Session<'_>,
    key: &'a Key,
    name: &Digest,
    result: &'a StepResult,
    made: &Made,
) -> Vec<(&'a Path, LastCompile)> {
    let parts = result.parts.iter().filter(|part| part.name == OBJECT);
    let files = result.files.iter().map(|file| (path_of(&file.name), file));
    let objects = key
        .object
        .as_deref()
        .into_iter()
        .zip(parts)
        .chain(files.filter(|(path, _)| key.is_object(path)));
    let words = session
        .command
        .get()
        .into_iter()
        .flat_map(|command| command.expanded());
    let origin = made.delta.as_ref().and_then(|delta| delta.origin.as_ref());
    let mut common = LastCompile {
        identity: Some(Digest::of(&key.identity)),
        result: Some(name.clone()),
        was_hit: made.delta.as_ref().is_some_and(StatsDelta::is_hit),
        reasons: Vec::from_iter(origin.map(|origin| format!("it came from {origin}"))),
        words: words.map(|word| word.display().to_string()).collect(),
        ..LastCompile::default()
    };
    if made.snapshot.as_message().environment.is_some() {
        common.variables = machine::marks_of_variables().collect();
    }
    let records = objects.map(|(path, object)| {
        (
            path,
            LastCompile {
                object: object.digest.clone(),
                ..common.clone()
            },
        )
    });
    records.collect()
}

pub(super) async fn note_hit(
    session: &Session<'_>,
    cache: &DiskCache,
    key: &Key,
    name: &Digest,
    result: &StepResult,
    hit: &Made,
) {
    for (path, record) in records(session, key, name, result, hit) {
        if let Some(place) = place(path)
            && cache.read_record(Area::Compiles, &place).await.as_ref() != Some(&record)
        {
            cache
                .write_record(Area::Compiles, &place, &record)
                .await
                .or_log("cannot note the hit");
        }
    }
}

/// For a step that this machine's cache lacked. A farm may still have had it.
pub(super) async fn note_run(
    session: &Session<'_>,
    cache: &DiskCache,
    key: &Key,
    name: &Digest,
    result: &StepResult,
    made: &Made,
) -> io::Result<()> {
    cache.keep_blob(key.identity.clone().into()).await?;
    let identity = Identity::decode(&key.identity[..])?;
    for (path, mut record) in records(session, key, name, result, made) {
        let (Some(place), twin) = (place(path), place_of_twin(key, path)) else {
            continue;
        };
        if record.was_hit {
            cache.write_record(Area::Compiles, &place, &record).await?;
            continue;
        }
        let mut reasons = Vec::new();
        if let Some(last) = cache.read_record(Area::Compiles, &place).await {
            reasons = changes_since(cache, &last, &identity, &record).await;
        } else if let Some(last) = cache
            .read_record::<LastCompile>(Area::Compiles, &twin)
            .await
        {
            reasons.push(format!(
                "the same source was compiled as {}, but:",
                last.path
            ));
            reasons.extend(changes_since(cache, &last, &identity, &record).await);
        } else {
            reasons.push("the cache knew no earlier compile of this object".to_owned());
        }
        tracing::debug!("the compile was needed: {}", reasons.join("; "));
        if let Some(reason) = made.snapshot.why_unrepeatable() {
            reasons.push(format!(
                "the next compile will miss too: {}",
                reason.message
            ));
        }
        reasons.extend_from_slice(&made.work);
        spans::note_miss(&reasons);
        record.reasons = reasons;
        cache.write_record(Area::Compiles, &place, &record).await?;
        record.path = std::path::absolute(path)?.display().to_string();
        cache.write_record(Area::Compiles, &twin, &record).await?;
    }
    Ok(())
}

async fn changes_since(
    cache: &DiskCache,
    last: &LastCompile,
    identity: &Identity,
    now: &LastCompile,
) -> Vec<String> {
    let mut changes = Vec::new();
    if let Some(old) = cache.message(last.identity.as_ref()).await {
        changes = differences([&old, identity], [last, now]);
    }
    if let Some(result) = cache.message::<StepResult>(last.result.as_ref()).await {
        let old = InputSnapshot::from(result.facts.unwrap_or_default());
        changes.extend(old.changes(Some(cache), MAX_REASONS).await);
        if !last.variables.is_empty() && !now.variables.is_empty() {
            let mut names = BTreeSet::from_iter(last.variables.keys().chain(now.variables.keys()));
            names.retain(|name| last.variables.get(*name) != now.variables.get(*name));
            changes.extend(
                names
                    .iter()
                    .take(MAX_REASONS)
                    .map(|name| format!("the variable {name} changed")),
            );
        }
        if changes.is_empty()
            && let Some(reason) = old.why_unrepeatable()
        {
            changes.push(format!("the one before was not kept: {}", reason.message));
        }
    }
    if changes.is_empty() {
        changes.push("no input changed, but the entry was evicted".to_owned());
    }
    changes
}

/// The first of each pair is the earlier.
fn differences([old, new]: [&Identity; 2], compiles: [&LastCompile; 2]) -> Vec<String> {
    let [mut before, mut after] = [old, new].map(ingredients);
    // One typed flag can turn into a hundred of clang's own, so those are named only if no typed one differs.
    let typed = compiles
        .map(|compile| BTreeSet::from_iter(compile.words.iter().map(|word| (FLAG, word.clone()))));
    let has_other_flag = before
        .symmetric_difference(&after)
        .any(|(kind, _)| *kind == FLAG);
    if has_other_flag && typed[0] != typed[1] && !typed[0].is_empty() {
        for (all, typed) in [&mut before, &mut after].into_iter().zip(typed) {
            all.retain(|(kind, _)| *kind != FLAG);
            all.extend(typed);
        }
    }
    let mut changes = BTreeSet::new();
    for (kind, text) in before.difference(&after) {
        changes.insert(describe(kind, text, "is gone"));
    }
    for (kind, text) in after.difference(&before) {
        changes.insert(describe(kind, text, "is new"));
    }
    if changes.is_empty() && old != new {
        changes.insert("the flags changed their order or their stage".to_owned());
    }
    changes.into_iter().take(MAX_REASONS).collect()
}

/// The kind and the text of each ingredient.
fn ingredients(identity: &Identity) -> BTreeSet<(&str, String)> {
    let named = identity
        .ingredients
        .iter()
        .filter(|ingredient| ingredient.kind != "stage");
    named
        .map(|ingredient| {
            (
                ingredient.kind.as_str(),
                String::from_utf8_lossy(&ingredient.text).into_owned(),
            )
        })
        .collect()
}

fn describe(kind: &str, text: &str, change: &str) -> String {
    match text.split_once('\0') {
        Some((name, _)) if kind == "contents" => format!("{name} changed"),
        _ => format!("the {kind} `{}` {change}", text.replace('\0', " ")),
    }
}
