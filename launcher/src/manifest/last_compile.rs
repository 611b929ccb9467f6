//! Records why an object's last compile missed, for `kfarm explain`. The reasons are worked out at
//! that compile, while they can still be seen.

use crate::outputs::folder_of;
use crate::spans;
use kfarm_cache::{Area, DiskCache};
use kfarm_inputs::InputSnapshot;
use kfarm_proto::{Digest, Facts, Identity, LastCompile, ManifestEntry};
use kfarm_telemetry::OrLog;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAX_REASONS: usize = 20;

/// Returns `None` if the cache knows no compile of the object.
pub async fn find(cache: &DiskCache, object: &Path) -> Option<LastCompile> {
    cache.read_record(Area::Compiles, &key(object)?).await
}

fn key(object: &Path) -> Option<Digest> {
    let folder =
        fs_err::canonicalize(folder_of(object)).or_log("cannot find the object's folder")?;
    Some(Digest::of(
        folder.join(object.file_name()?).as_os_str().as_bytes(),
    ))
}

fn record(entry: &ManifestEntry, was_hit: bool, reasons: Vec<String>) -> LastCompile {
    LastCompile {
        identity: entry.identity.clone(),
        facts: entry.facts.clone(),
        object: entry.object.clone(),
        was_hit,
        reasons,
    }
}

pub(crate) async fn note_hit(cache: &DiskCache, object: &Path, entry: &ManifestEntry) {
    let Some(key) = key(object) else {
        return;
    };
    let record = record(entry, true, Vec::new());
    if cache.read_record(Area::Compiles, &key).await.as_ref() != Some(&record) {
        cache
            .write_record(Area::Compiles, &key, &record)
            .await
            .or_log("cannot note the hit");
    }
}

pub(crate) async fn note_miss(
    cache: &DiskCache,
    object: &Path,
    entry: &ManifestEntry,
    identity: &Identity,
    snapshot: &InputSnapshot,
    work: &[String],
) {
    let Some(key) = key(object) else {
        return;
    };
    let mut reasons = match cache.read_record(Area::Compiles, &key).await {
        Some(last) => changes_since(cache, &last, identity).await,
        None => vec!["the cache knew no earlier compile of this object".to_owned()],
    };
    tracing::debug!("the compile was needed: {}", reasons.join("; "));
    if let Some(reason) = snapshot.why_unrepeatable() {
        reasons.push(format!(
            "the next compile will miss too: {}",
            reason.message
        ));
    }
    reasons.extend_from_slice(work);
    spans::note_miss(&reasons);
    cache
        .write_record(Area::Compiles, &key, &record(entry, false, reasons))
        .await
        .or_log("cannot note the miss");
}

async fn changes_since(cache: &DiskCache, last: &LastCompile, identity: &Identity) -> Vec<String> {
    let mut changes = Vec::new();
    if let Some(old) = cache.message(last.identity.as_ref()).await {
        changes = differences(&old, identity);
    }
    if let Some(facts) = cache.message::<Facts>(last.facts.as_ref()).await {
        let old = InputSnapshot::from(facts);
        changes.extend(old.changes(Path::new("."), Some(cache), MAX_REASONS).await);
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
        Some((name, _)) if kind == "tool" => format!("{name} changed"),
        _ => format!("the {kind} `{}` {change}", text.replace('\0', " ")),
    }
}
