//! Follows a running batch on standard error: a bar on a terminal, and plain lines elsewhere.

use crate::Batch;
use crate::folder::{State, now};
use crate::journal::Ending;
use crate::text::brief;
use indicatif::{ProgressBar, ProgressStyle};
use kfarm_telemetry::OrLog;
use std::io::Write;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The seconds that are left, at the pace of this run so far.
pub(crate) fn estimate(seconds: f64, ended: usize, left: usize) -> Option<f64> {
    if ended == 0 || left == 0 {
        return None;
    }
    Some(seconds / ended as f64 * left as f64)
}

fn print_above(bar: &ProgressBar, line: &str) {
    bar.suspend(|| writeln!(std::io::stderr(), "{line}"))
        .or_log("cannot show progress");
}

/// Returns when the batch is no longer running.
pub async fn follow(batch: &Batch) {
    let total = batch.request.tasks;
    let mut offset = batch.run().journal_from;
    let before = batch
        .latest()
        .iter()
        .flatten()
        .filter(|(start, ending)| *start < offset && !ending.is_open())
        .count();
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}  {wide_msg}")
        .unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::new(total as u64).with_style(style);
    let mut ended = 0;
    let mut hits = 0;
    let mut failed = 0;
    let mut waiting = None;
    loop {
        let run = batch.run();
        for (place, outcome) in batch.lines_from(offset) {
            offset = place.end;
            ended += 1;
            hits += usize::from(outcome.result == Ending::Hit);
            failed += usize::from(outcome.result == Ending::Failed);
            if bar.is_hidden() || outcome.result.is_open() {
                print_above(
                    &bar,
                    &format!("[{}/{total}] {}", before + ended, outcome.headline()),
                );
            }
        }
        if run.state != State::Running {
            return bar.finish_and_clear();
        }
        if run.waiting != waiting {
            waiting = run.waiting;
            if let Some(reason) = &waiting {
                print_above(&bar, &format!("kfarm: {reason}"));
            }
        }
        let left = estimate(
            now() - run.started,
            ended,
            total.saturating_sub(before + ended),
        );
        let left = left.map_or("estimating".to_owned(), |seconds| {
            format!("about {} left", brief(seconds.ceil()))
        });
        bar.set_position((before + ended) as u64);
        bar.set_message(format!("{hits} hits, {failed} failed, {left}"));
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
