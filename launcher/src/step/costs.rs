//! Remembers what each step cost, so that its next run waits for enough memory, and starts early if it is long.

use super::key::Key;
use kfarm_cache::{Area, DiskCache};
use kfarm_proto::{Cost, Digest};
use kfarm_telemetry::{OrLog, meter};

/// An edit may make a step need more. This part of its last peak is added for that.
const MARGIN: u64 = 16;

/// It stays the same when the step's inputs or flags change.
fn name_of(key: &Key) -> Option<Digest> {
    let subject = key
        .subject
        .as_ref()
        .or(key.object.as_ref())
        .or(key.source.as_ref())?;
    let path = std::path::absolute(subject).ok()?;
    Some(Digest::of(
        &[key.kind.as_bytes(), path.as_os_str().as_encoded_bytes()].concat(),
    ))
}

async fn last_cost(cache: Option<&DiskCache>, key: &Key) -> Option<Cost> {
    cache?.read_record(Area::Costs, &name_of(key)?).await
}

/// Runs a step's tools. `is_complete` says whether a run got to its end, and so may lower the figures.
pub(super) async fn metered<T>(
    cache: Option<&DiskCache>,
    key: &Key,
    run: impl Future<Output = T>,
    is_complete: impl Fn(&T) -> bool,
) -> (T, Cost) {
    let last = last_cost(cache, key).await;
    let with_margin = |cost: Cost| Cost {
        memory: cost.memory.saturating_add(cost.memory / MARGIN),
        ..cost
    };
    // A step without a name is a part of the one around it.
    let expected = name_of(key).map_or(meter::expected(), |_| {
        last.map(with_margin).unwrap_or_default()
    });
    let (done, cost) = meter::measure(meter::expecting(expected, run)).await;
    let least = last.filter(|_| !is_complete(&done)).unwrap_or_default();
    let next = Cost {
        millis: cost.millis.max(least.millis),
        memory: cost.memory.max(least.memory),
    };
    let is_notable = next.millis > Cost::SMALL.millis || next.memory > Cost::SMALL.memory;
    if let Some((cache, name)) = cache
        .zip(name_of(key))
        .filter(|_| is_notable || last.is_some())
    {
        cache
            .write_record(Area::Costs, &name, &next)
            .await
            .or_log("cannot note a step's cost");
    }
    (done, cost)
}
