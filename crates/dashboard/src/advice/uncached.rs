//! Advice on time that no cache can give back, as the build is.

use super::misses::gain_as_hits;
use super::replay::Replay;
use super::text::{Advice, files};
use kfarm_proto::Span;
use kfarm_telemetry::BUILD_TOOL;
use kfarm_telemetry::names::{KERNELS, LINK, UNCACHED};
use std::collections::BTreeMap;

const KIND: &str = "uncached";
/// Every build has links and commands of its own. They are named only if they take this share of it.
const LARGE_SHARE: f64 = 0.5;

pub(super) fn advise(replay: &Replay<'_>) -> Vec<Advice> {
    let mut by_reason: BTreeMap<&str, Vec<&Span>> = BTreeMap::new();
    for command in replay.build.commands() {
        if let Some(reason) = command.texts.get(UNCACHED) {
            by_reason.entry(reason).or_default().push(command);
        }
    }
    let mut all = Vec::from_iter(by_reason.into_iter().map(|(reason, commands)| Advice {
        kind: KIND,
        seconds: gain_as_hits(replay, &commands),
        title: format!("Let kfarm cache {}", files(&commands)),
        detail: format!(
            "No result is kept, since {reason}. The gain is for a repeat of this build."
        ),
    }));

    let is_host_link = |command: &&Span| {
        command.name == LINK && command.number(KERNELS) == Some(0.0) && command.error.is_empty()
    };
    let links = Vec::from_iter(replay.build.commands().filter(is_host_link));
    let outside = replay
        .build
        .critical_path()
        .into_iter()
        .filter(|step| step.name == BUILD_TOOL);
    let others = [
        Advice {
            kind: KIND,
            seconds: gain_as_hits(replay, &links),
            title: format!("Use a quicker linker for {}", files(&links)),
            detail: "kfarm caches no link of host code. The gain is the most that there can be.".to_owned(),
        },
        Advice {
            kind: KIND,
            seconds: outside.map(|step| step.seconds()).sum(),
            title: "Put kfarm in front of every compiler".to_owned(),
            detail: "This time passed in commands that did not go through kfarm, and so are not cached. \
                     The gain is the most that there can be.".to_owned(),
        },
    ];
    all.extend(
        others
            .into_iter()
            .filter(|advice| advice.seconds >= LARGE_SHARE * replay.build.summary.seconds),
    );
    all
}
