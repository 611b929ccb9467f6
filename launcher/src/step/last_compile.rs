//! Records why an object's last compile missed, for `kfarm explain`. The reasons are worked out at
//! that compile, while they can still be seen.

use super::key::Key;
use super::made::{Made, OBJECT};
use crate::outputs::folder_of;
use crate::spans;
use kfarm_cache::{Area, DiskCache};
use kfarm_inputs::{InputSnapshot, path_of};
use kfarm_proto::{Digest, Identity, LastCompile, StepResult};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAX_REASONS: usize = 20;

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

/// A record for each of the step's objects, with its place in the cache.
fn records(
    key: &Key,
    name: &Digest,
    result: &StepResult,
    was_hit: bool,
) -> Vec<(Digest, LastCompile)> {
    let parts = result.parts.iter().filter(|part| part.name == OBJECT);
    let files = result.files.iter().map(|file| (path_of(&file.name), file));
    let objects = key
        .object
        .as_deref()
        .into_iter()
        .zip(parts)
        .chain(files.filter(|(path, _)| key.is_object(path)));
    let mut records = Vec::new();
    for (path, object) in objects {
        let record = LastCompile {
            identity: Some(Digest::of(&key.identity)),
            result: Some(name.clone()),
            object: object.digest.clone(),
            was_hit,
            reasons: Vec::new(),
        };
        records.extend(place(path).map(|place| (place, record)));
    }
    records
}

pub(super) async fn note_hit(cache: &DiskCache, key: &Key, name: &Digest, result: &StepResult) {
    for (place, record) in records(key, name, result, true) {
        if cache.read_record(Area::Compiles, &place).await.as_ref() != Some(&record) {
            cache
                .write_record(Area::Compiles, &place, &record)
                .await
                .or_log("cannot note the hit");
        }
    }
}

pub(super) async fn note_miss(
    cache: &DiskCache,
    key: &Key,
    name: &Digest,
    result: &StepResult,
    made: &Made,
) -> io::Result<()> {
    cache.keep_blob(key.identity.clone().into()).await?;
    if made.saved.is_some() {
        note_hit(cache, key, name, result).await;
        return Ok(());
    }
    for (place, record) in records(key, name, result, false) {
        let mut reasons = match cache.read_record(Area::Compiles, &place).await {
            Some(last) => changes_since(cache, &last, &Identity::decode(&key.identity[..])?).await,
            None => vec!["the cache knew no earlier compile of this object".to_owned()],
        };
        tracing::debug!("the compile was needed: {}", reasons.join("; "));
        if let Some(reason) = made.snapshot.why_unrepeatable() {
            reasons.push(format!(
                "the next compile will miss too: {}",
                reason.message
            ));
        }
        reasons.extend_from_slice(&made.work);
        spans::note_miss(&reasons);
        cache
            .write_record(Area::Compiles, &place, &LastCompile { reasons, ..record })
            .await?;
    }
    Ok(())
}

async fn changes_since(cache: &DiskCache, last: &LastCompile, identity: &Identity) -> Vec<String> {
    let mut changes = Vec::new();
    if let Some(old) = cache.message(last.identity.as_ref()).await {
        changes = differences(&old, identity);
    }
    if let Some(result) = cache.message::<StepResult>(last.result.as_ref()).await {
        let old = InputSnapshot::from(result.facts.unwrap_or_default());
        changes.extend(old.changes(Some(cache), MAX_REASONS).await);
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

fn differences(old: &Identity, new: &Identity) -> Vec<String> {
    let before = ingredients(old);
    let after = ingredients(new);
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
    changes.into_iter().collect()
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
