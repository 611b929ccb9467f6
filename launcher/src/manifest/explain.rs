//! `kfarm explain`: why an object's last compile missed. The reasons are worked out then, while they can still be seen.

use super::message;
use crate::outputs::Destination;
use crate::unit::Compiled;
use kfarm_agent::facts;
use kfarm_cache::{Area, DiskCache};
use kfarm_proto::{Digest, Facts, Identity, Ingredient, LastCompile, ManifestEntry};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAX_REASONS: usize = 20;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub object: String,
    pub hit: bool,
    pub reasons: Vec<String>,
    /// The file is not what that compile wrote.
    pub replaced_since: bool,
}

fn key(object: &Path) -> Option<Digest> {
    let folder = object.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Some(Digest::of(folder.canonicalize().ok()?.join(object.file_name()?).as_os_str().as_bytes()))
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

pub(super) async fn note_hit(cache: &DiskCache, to: &Destination, entry: &ManifestEntry) -> Option<()> {
    let (key, record) = (key(&to.object).filter(|_| !to.is_temporary)?, record(entry, true, Vec::new()));
    if cache.read_record(Area::Compiles, &key).await.as_ref() != Some(&record) {
        cache.write_record(Area::Compiles, &key, &record).await.ok()?;
    }
    Some(())
}

fn differences(old: &Identity, new: &Identity) -> Vec<String> {
    let set = |identity: &Identity| -> BTreeSet<(String, String)> {
        let words = |at: &Ingredient| String::from_utf8_lossy(&at.text).into_owned();
        identity.ingredients.iter().filter(|at| at.kind != "stage").map(|at| (at.kind.clone(), words(at))).collect()
    };
    let (before, after) = (set(old), set(new));
    let describe = |(kind, text): &(String, String), what: &str| match text.split_once('\0') {
        Some((name, _)) if kind == "tool" => format!("{name} changed"),
        _ => format!("the {kind} `{}` {what}", text.replace('\0', " ")),
    };
    let gone = before.difference(&after).map(|at| describe(at, "is gone"));
    let all: BTreeSet<String> = gone.chain(after.difference(&before).map(|at| describe(at, "is new"))).collect();
    if all.is_empty() && old != new {
        vec!["the flags changed their order or their stage".to_owned()]
    } else {
        all.into_iter().collect()
    }
}

async fn causes(cache: &DiskCache, last: Option<LastCompile>, identity: &Identity) -> Vec<String> {
    let Some(last) = last else { return vec!["the cache knew no earlier compile of this object".to_owned()] };
    let mut causes =
        message(cache, last.identity.as_ref()).await.map(|old| differences(&old, identity)).unwrap_or_default();
    if let Some(old) = message::<Facts>(cache, last.facts.as_ref()).await {
        causes.extend(facts::changes(&old, Path::new(".")).take(MAX_REASONS));
        causes.extend(
            (causes.is_empty() && !old.unrepeatable.is_empty())
                .then(|| format!("the one before was not kept: {}", old.unrepeatable)),
        );
    }
    causes.extend(causes.is_empty().then(|| "no input changed, but the entry was evicted".to_owned()));
    causes
}

pub(super) async fn note_miss(
    cache: &DiskCache,
    to: &Destination,
    entry: &ManifestEntry,
    identity: &Identity,
    compiled: &Compiled,
) -> Option<()> {
    let key = key(&to.object).filter(|_| !to.is_temporary)?;
    let mut reasons = causes(cache, cache.read_record(Area::Compiles, &key).await, identity).await;
    let unrepeatable = compiled.facts.iter().map(|facts| &facts.unrepeatable).filter(|reason| !reason.is_empty());
    reasons.extend(unrepeatable.map(|reason| format!("the next compile will miss too: {reason}")));
    reasons.extend(compiled.work.iter().cloned());
    crate::trace::note_miss(&reasons);
    cache.write_record(Area::Compiles, &key, &record(entry, false, reasons)).await.ok()
}

impl Explanation {
    /// `None` if the cache knows no compile of the object.
    pub async fn of(cache: &DiskCache, object: &Path) -> Option<Self> {
        let last: LastCompile = cache.read_record(Area::Compiles, &key(object)?).await?;
        let replaced_since = facts::digest_of(object).is_some_and(|now| Some(now) != last.object);
        Some(Self { object: object.display().to_string(), hit: last.was_hit, reasons: last.reasons, replaced_since })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = if self.hit { "was a hit" } else { "missed" };
        let replaced = self.replaced_since.then_some("something else has written the file since, such as a fallback");
        let lines = self.reasons.iter().map(String::as_str).chain(replaced).map(|line| format!("  {line}"));
        let mut lines = [format!("{}: the last compile {outcome}", self.object)].into_iter().chain(lines);
        lines.try_for_each(|line| writeln!(out, "{}", line.replace(char::is_control, "?")))
    }
}
