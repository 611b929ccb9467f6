//! Adds up the time for which tools worked on something, wherever they ran. Unlike the time on the
//! clock, it has no waits, and counts each of the tools that ran side by side.

use std::cell::Cell;
use std::time::Duration;

tokio::task_local! {
    static WORKED: Cell<Duration>;
}

/// Also returns all that `add` was given while `work` ran. An outer measurement gets that too.
pub async fn measure<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let measured = async { (work.await, WORKED.with(Cell::get)) };
    let (done, worked) = WORKED.scope(Cell::default(), measured).await;
    add(worked);
    (done, worked)
}

/// Does nothing outside `measure`.
pub fn add(time: Duration) {
    WORKED
        .try_with(|worked| worked.set(worked.get() + time))
        .unwrap_or_default();
}
