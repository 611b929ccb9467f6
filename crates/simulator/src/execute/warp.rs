//! What the lanes of a warp do together: shuffles, votes and `activemask`.

use super::integer;
use super::thread::{State, Thread};
use crate::Result;
use crate::instruction::WarpOperation;
use crate::memory::POISON;

fn lanes_where(warp: &[Thread], test: impl Fn(&Thread) -> bool) -> u32 {
    warp.iter()
        .enumerate()
        .filter(|(_, thread)| test(thread))
        .map(|(lane, _)| 1 << lane)
        .sum()
}

fn each_lane(lanes: u32) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| lanes >> lane & 1 != 0)
}

/// Carries out each operation that all its lanes have reached.
///
/// `activemask` names no lanes. It waits until the rest of the warp is waiting too, so that lanes
/// which have not diverged see each other. `is_overdue` ends that wait, since another lane may be
/// spinning.
pub fn release(warp: &mut [Thread], is_overdue: bool) -> Result<()> {
    if !warp
        .iter()
        .any(|thread| matches!(thread.state, State::InWarpOperation { .. }))
    {
        return Ok(());
    }
    let live = lanes_where(warp, |thread| thread.state != State::Exited);
    for lane in 0..warp.len() {
        let state = warp[lane].state;
        let State::InWarpOperation { operation, mask } = state else {
            continue;
        };
        if operation == WarpOperation::ActiveMask {
            continue;
        }
        if mask >> lane & 1 == 0 {
            return Err(warp[lane].locate(&format!(
                "the mask {mask:#x} of {operation:?} lacks the thread's own lane"
            )));
        }
        let arrived = lanes_where(warp, |thread| thread.state == state);
        if arrived == mask & live {
            carry_out(warp, operation, arrived);
        }
    }
    if is_overdue || warp.iter().all(|thread| thread.state != State::Ready) {
        for lane in 0..warp.len() {
            let state = warp[lane].state;
            if let State::InWarpOperation {
                operation: WarpOperation::ActiveMask,
                ..
            } = state
            {
                let converged = lanes_where(warp, |thread| {
                    thread.state == state && thread.is_beside(&warp[lane])
                });
                carry_out(warp, WarpOperation::ActiveMask, converged);
            }
        }
    }
    Ok(())
}

fn carry_out(warp: &mut [Thread], operation: WarpOperation, lanes: u32) {
    // A lane that takes no part has no defined value to give.
    let mut values = [u64::from_ne_bytes([POISON; 8]); 32];
    for lane in each_lane(lanes) {
        values[lane] = warp[lane].sources()[0];
    }
    let ballot: u32 = each_lane(lanes)
        .filter(|&lane| values[lane] & 1 != 0)
        .map(|lane| 1 << lane)
        .sum();
    for lane in each_lane(lanes) {
        let mut is_in_range = false;
        let result = match operation {
            WarpOperation::ActiveMask | WarpOperation::Synchronise => lanes.into(),
            WarpOperation::VoteAll => u64::from(ballot == lanes),
            WarpOperation::VoteAny => u64::from(ballot != 0),
            WarpOperation::VoteUniform => u64::from(ballot == lanes || ballot == 0),
            WarpOperation::Ballot => ballot.into(),
            WarpOperation::MatchAny(of) => {
                let equal = each_lane(lanes)
                    .filter(|&other| of.integer(values[other]) == of.integer(values[lane]));
                equal.map(|other| 1 << other).sum()
            }
            WarpOperation::Reduce(step, of) => {
                let all = each_lane(lanes).map(|other| values[other]);
                all.reduce(|so_far, next| integer::compute(step, of, [so_far, next, 0, 0]))
                    .unwrap_or_default()
            }
            WarpOperation::ShuffleUp
            | WarpOperation::ShuffleDown
            | WarpOperation::ShuffleButterfly
            | WarpOperation::ShuffleIndex => {
                let [_, selector, limits, _] = warp[lane].sources();
                let from =
                    shuffle_source(operation, lane as i32, selector as i32 & 31, limits as i32);
                is_in_range = from.is_some();
                values[from.unwrap_or(lane)]
            }
        };
        warp[lane].resume([result, is_in_range.into()]);
    }
}

/// The lane that a shuffle reads, if it is in range. `limits` has a clamp in bits 0 to 4, and in
/// bits 8 to 12 a mask that cuts the warp into segments.
fn shuffle_source(mode: WarpOperation, lane: i32, selector: i32, limits: i32) -> Option<usize> {
    let segment_mask = limits >> 8 & 31;
    let segment_start = lane & segment_mask;
    let bound = segment_start | (limits & 31 & !segment_mask);
    let from = match mode {
        WarpOperation::ShuffleUp => lane - selector,
        WarpOperation::ShuffleDown => lane + selector,
        WarpOperation::ShuffleButterfly => lane ^ selector,
        _ => segment_start | (selector & !segment_mask),
    };
    let is_in_range = if mode == WarpOperation::ShuffleUp {
        from >= bound
    } else {
        from <= bound
    };
    if is_in_range {
        Some(from as usize)
    } else {
        None
    }
}
