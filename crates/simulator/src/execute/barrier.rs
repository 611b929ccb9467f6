//! The barriers of a block. They count warps: a warp has arrived when all its threads have, but for
//! those that exited.

use super::launch::WARP_SIZE;
use super::thread::{State, Thread};
use crate::instruction::BarrierKind;

/// The state that all the live threads of a warp are in, if it is the same.
fn common_state(warp: &[Thread]) -> Option<State> {
    let mut states = warp
        .iter()
        .map(|thread| thread.state)
        .filter(|&state| state != State::Exited);
    let first = states.next().unwrap_or(State::Exited);
    if states.all(|state| state == first) {
        Some(first)
    } else {
        None
    }
}

/// Lets the threads of each complete barrier go on.
pub fn release(threads: &mut [Thread]) {
    let warps: Vec<Option<State>> = threads.chunks(WARP_SIZE).map(common_state).collect();
    let live = warps
        .iter()
        .filter(|&&state| state != Some(State::Exited))
        .count();
    for (position, &state) in warps.iter().enumerate() {
        let Some(State::AtBarrier {
            kind, thread_count, ..
        }) = state
        else {
            continue;
        };
        let arrived = warps.iter().filter(|&&other| other == state).count();
        let expected =
            thread_count.map_or(live, |count| live.min((count as usize).div_ceil(WARP_SIZE)));
        if arrived < expected || warps[..position].contains(&state) {
            continue;
        }
        let waiting = threads
            .chunks_mut(WARP_SIZE)
            .zip(&warps)
            .filter(|(_, other)| **other == state);
        let waiting = waiting
            .flat_map(|(warp, _)| warp)
            .filter(|thread| thread.state != State::Exited);
        finish(kind, waiting.collect());
    }
}

fn finish(kind: BarrierKind, threads: Vec<&mut Thread>) {
    let votes = threads
        .iter()
        .filter(|thread| thread.last_source() & 1 != 0)
        .count();
    let result = match kind {
        BarrierKind::Plain | BarrierKind::Count => votes as u64,
        BarrierKind::All => u64::from(votes == threads.len()),
        BarrierKind::Any => u64::from(votes > 0),
    };
    for thread in threads {
        thread.resume([result, 0]);
    }
}
