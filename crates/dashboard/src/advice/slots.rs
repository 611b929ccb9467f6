//! Advice on slots and agents, for a build whose critical path waits for them.

use super::replay::{Change, Place, Replay};
use super::text::Advice;
use kfarm_proto::Span;
use kfarm_telemetry::names::{CORES, QUEUE_WAIT, SLOT_WAIT};

const LARGE_SHARE: f64 = 0.25;

/// How much of the slots the build did not hold itself while it waited for one.
fn share_of_others(replay: &Replay<'_>, waits: &[&Span], slots: usize) -> f64 {
    let own = replay
        .build
        .spans
        .iter()
        .filter(|span| span.is_work() && Place::of(span) == Place::Machine);
    let overlaps = own.flat_map(|work| {
        waits.iter().map(|wait| {
            work.end
                .min(wait.end)
                .saturating_sub(work.start.max(wait.start))
        })
    });
    let waited: u64 = waits.iter().map(|wait| wait.end - wait.start).sum();
    1.0 - overlaps.sum::<u64>() as f64 / (waited * slots as u64).max(1) as f64
}

/// The kind of advice, the slots to aim for, and what to do.
fn remedy(replay: &Replay<'_>, place: Place, waits: &[&Span]) -> (&'static str, usize, String) {
    let slots = replay.slots(place);
    let cores = replay.largest(CORES);
    let twice = 2 * slots;
    match place {
        Place::Machine if share_of_others(replay, waits, slots) >= LARGE_SHARE => (
            "slots",
            slots,
            "Build while no other build runs: others held this machine's slots".to_owned(),
        ),
        Place::Farm => (
            "agents",
            twice,
            format!("Add agents, so that the build gets {twice} slots"),
        ),
        Place::Machine if slots < cores => (
            "slots",
            cores,
            format!("Raise KFARM_SLOTS to {cores}, the machine's cores"),
        ),
        Place::Machine if replay.peak(place) < slots => (
            "slots",
            slots,
            format!("Give the build all {slots} slots: make's -j held it back"),
        ),
        Place::Machine => (
            "slots",
            twice,
            format!("Build on {twice} cores, or on a farm with as many slots"),
        ),
    }
}

pub(super) fn advise(replay: &Replay<'_>) -> Vec<Advice> {
    let mut waits = replay.build.critical_path();
    waits.retain(|step| step.name == SLOT_WAIT || step.name == QUEUE_WAIT);
    let mut all = Vec::new();
    for place in [Place::Machine, Place::Farm] {
        let here = Vec::from_iter(waits.iter().filter(|wait| Place::of(wait) == place));
        let waited: f64 = here.iter().map(|wait| wait.seconds()).sum();
        let (kind, slots, title) = remedy(replay, place, &here);
        let change = Change {
            slots: Some((place, slots)),
            ..Change::default()
        };
        // The build's own time has the waits for other builds, which no replay has.
        let gain = replay.build.summary.seconds - replay.seconds(&change);
        all.push(Advice {
            kind,
            seconds: gain.min(waited),
            title,
            detail: format!(
                "The critical path waited {waited:.1} s for a slot, and the build had at most {} at once.",
                replay.peak(place)
            ),
        });
    }
    all
}
