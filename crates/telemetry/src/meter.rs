//! Measures what tools cost while they worked on something, wherever they ran, and tells them what the same work
//! cost the last time.

use kfarm_proto::Cost;
use std::cell::Cell;
use std::time::Duration;

tokio::task_local! {
    static SPENT: Cell<Cost>;
    static EXPECTED: Cost;
}

/// Also returns the cost of the tools that `work` ran. Unlike the time on the clock, theirs has no waits, and counts
/// each of those that ran side by side. An outer measurement gets that cost too.
pub async fn measure<T>(work: impl Future<Output = T>) -> (T, Cost) {
    let measured = async { (work.await, SPENT.with(Cell::get)) };
    let (done, cost) = SPENT.scope(Cell::default(), measured).await;
    spend(cost);
    (done, cost)
}

/// Does nothing outside `measure`.
pub fn spend(more: Cost) {
    let sum = |cost: Cost| Cost {
        millis: cost.millis + more.millis,
        memory: cost.memory.max(more.memory),
    };
    SPENT
        .try_with(|spent| spent.set(sum(spent.get())))
        .unwrap_or_default();
}

pub fn add(time: Duration) {
    spend(Cost {
        millis: time.as_millis() as u64,
        memory: 0,
    });
}

/// The tools that `work` runs wait for that much memory, and take their turn by that time.
pub async fn expecting<T>(cost: Cost, work: impl Future<Output = T>) -> T {
    EXPECTED.scope(cost, work).await
}

pub fn expected() -> Cost {
    EXPECTED.try_with(|cost| *cost).unwrap_or_default()
}
