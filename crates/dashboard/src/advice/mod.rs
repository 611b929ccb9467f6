//! What would shorten a build, and by how much.
//!
//! Each piece of advice describes a change to the build's work, and `replay` gives the time that the
//! build would then take.

mod headers;
mod misses;
mod replay;
mod slots;
mod splitting;
mod text;
mod uncached;

pub(crate) use misses::Sources;
pub use text::Advice;

use kfarm_telemetry::Build;
use replay::Replay;

/// Advice must save this many seconds, and this share of the build.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.02;

/// `earlier` has the latest build first.
pub(crate) fn on(build: &Build, earlier: &[&Sources]) -> Vec<Advice> {
    let replay = Replay::of(build);
    let mut all = slots::advise(&replay);
    all.extend(headers::advise(&replay));
    all.extend(splitting::whole_modules(&replay));
    all.extend(splitting::fallbacks(&replay));
    all.extend(misses::base_folder(&replay, earlier));
    all.extend(misses::changed_header(&replay));
    all.extend(uncached::advise(&replay));
    let least = LEAST_SECONDS.max(LEAST_SHARE * build.summary.seconds);
    all.retain(|advice| advice.seconds >= least);
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}
