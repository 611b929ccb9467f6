//! Advice on headers to precompile.

use super::replay::{Change, Replay, Work};
use super::text::{Advice, files};
use crate::commands::{base_name, causes};
use kfarm_proto::Span;
use kfarm_telemetry::names::HEADERS;
use std::collections::{BTreeMap, HashSet};

const MAX_HEADERS: usize = 8;
/// Of the time of all headers.
const LEAST_SHARE: f64 = 0.03;
/// A precompiled header must still be loaded, and its templates instantiated.
const SAVED_SHARE: f64 = 0.9;

/// Each header as CMake takes it, with its seconds. Earlier releases also noted names that hold only beside the source.
fn headers_of(source: &Span) -> impl Iterator<Item = (&str, f64)> {
    source.text(HEADERS).lines().filter_map(|line| {
        let (seconds, name) = line.split_once(' ')?;
        Some((name, seconds.parse().ok()?)).filter(|_| name.starts_with('<'))
    })
}

/// The headers that took longest, but none that changed in this build.
fn choose<'a>(replay: &Replay<'a>, sources: &[&'a Span]) -> Vec<&'a str> {
    let changed: HashSet<&str> = replay
        .build
        .commands()
        .flat_map(causes)
        .filter_map(|cause| Some(base_name(cause.strip_suffix(" changed")?)))
        .collect();
    let mut sums: BTreeMap<&str, f64> = BTreeMap::new();
    for (name, seconds) in sources.iter().flat_map(|source| headers_of(source)) {
        if !changed.contains(base_name(name.trim_matches(['<', '>']))) {
            *sums.entry(name).or_default() += seconds;
        }
    }
    let least = LEAST_SHARE * sums.values().sum::<f64>();
    let mut sums = Vec::from_iter(sums.into_iter().filter(|(_, seconds)| *seconds >= least));
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums.into_iter()
        .take(MAX_HEADERS)
        .map(|(name, _)| name)
        .collect()
}

pub(super) fn advise(replay: &Replay<'_>) -> Option<Advice> {
    let mut sources = Vec::from_iter(&replay.build.spans);
    sources.retain(|span| span.texts.contains_key(HEADERS));
    let chosen = choose(replay, &sources);
    sources.retain(|source| headers_of(source).any(|(name, _)| chosen.contains(&name)));

    let mut change = Change::default();
    let mut saved = 0.0;
    for source in &sources {
        let mut passes = replay.tree.descendants(source);
        passes.retain(|span| span.is_work() && span.name.ends_with(" frontend"));
        let Some(host) = passes.iter().find(|pass| pass.name == "host frontend") else {
            continue;
        };
        let own = headers_of(source).filter(|(name, _)| chosen.contains(name));
        let share = own.map(|(_, seconds)| seconds).sum::<f64>() / host.seconds();
        let share = SAVED_SHARE * share.min(1.0);
        for pass in passes {
            saved += share * pass.seconds();
            let work = Work {
                alone: (1.0 - share) * pass.seconds(),
                parts: Vec::new(),
            };
            change.work.insert(&pass.id, work);
        }
    }
    (!sources.is_empty()).then(|| Advice {
        kind: "precompile",
        seconds: replay.gain(&change),
        title: format!("Precompile {}", chosen.join(" ")),
        detail: format!(
            "The frontends of {} spent {saved:.1} s on that text. Set KFARM_HEADERS=auto, or for OpenMP name these in \
             CMake's target_precompile_headers. The gain is for a build that already has the precompiled header.",
            files(&sources)
        ),
    })
}
