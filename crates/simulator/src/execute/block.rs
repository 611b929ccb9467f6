//! Gives the threads of one block their turns until all have exited, and finds deadlocks.

use super::launch::WARP_SIZE;
use super::thread::{State, Thread};
use super::{barrier, warp};
use crate::memory::Memory;
use crate::{Error, Result};

/// Threads that have only polled memory for this many rounds, while none changed it, are taken to
/// wait for ever.
const MAX_IDLE_ROUNDS: u32 = 200_000;

/// For how many rounds `activemask` waits for the rest of its warp.
const CONVERGENCE_ROUNDS: u32 = 1000;

pub fn run(threads: &mut [Thread], memory: &mut Memory) -> Result<()> {
    let mut idle_rounds = 0;
    for round in (1..=CONVERGENCE_ROUNDS).cycle() {
        let mut has_progressed = false;
        for warp in threads.chunks_mut(WARP_SIZE) {
            for thread in warp
                .iter_mut()
                .filter(|thread| thread.state == State::Ready)
            {
                has_progressed |= thread
                    .take_turn(memory)
                    .map_err(|error| thread.locate(&error))?;
            }
            warp::release(warp, round == CONVERGENCE_ROUNDS)?;
        }
        barrier::release(threads);

        idle_rounds = if has_progressed { 0 } else { idle_rounds + 1 };
        if threads.iter().all(|thread| thread.state == State::Exited) {
            break;
        }
        if idle_rounds > MAX_IDLE_ROUNDS
            || threads.iter().all(|thread| thread.state != State::Ready)
        {
            return Err(deadlock(threads));
        }
    }
    Ok(())
}

/// Names the first thread that waits in each way.
fn deadlock(threads: &[Thread]) -> Error {
    let mut seen = vec![State::Exited];
    let mut message = "deadlock".to_owned();
    for thread in threads {
        if seen.contains(&thread.state) {
            continue;
        }
        seen.push(thread.state);
        let waits = match thread.state {
            State::AtBarrier { number, .. } => format!("waits at barrier {number}"),
            State::InWarpOperation { operation, mask } => {
                format!("waits for the lanes {mask:#x} in {operation:?}")
            }
            State::Ready | State::Exited => "polls memory that nothing changes".to_owned(),
        };
        message += &format!("\n  one {}", thread.locate(&waits));
    }
    message.into()
}
