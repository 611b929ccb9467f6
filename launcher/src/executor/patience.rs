//! Decides how long a fault of the farm may last before this machine takes over.

use super::outage::Outage;
use kfarm_proto::{Failure, FailureKind};
use kfarm_settings::Settings;
use kfarm_transport::Fault;
use std::time::Duration;

/// How long a coordinator has to answer. With the rest of a launcher's start, the takeover comes
/// within 2 s.
pub(super) const FIRST_ANSWER: Duration = Duration::from_millis(1500);
/// How long a coordinator has to answer just after an outage.
pub(super) const QUICK_ANSWER: Duration = Duration::from_millis(100);
/// How long a restart may take, where waiting is better than giving up.
const RESTART: Duration = Duration::from_secs(15);

pub(super) const UNREACHABLE: &str = "farm-unreachable";
pub(super) const NO_AGENT: &str = "no-agent";

pub(super) fn is_impatient(settings: &Settings, url: &str) -> bool {
    !settings.strict
        && settings.patience.is_zero()
        && Outage::new(settings.writable_dir(), url).is_recent()
}

/// How long the farm has to answer a command's first call.
pub(crate) fn first_answer(settings: &Settings, url: &str) -> Duration {
    if is_impatient(settings, url) {
        QUICK_ANSWER
    } else {
        FIRST_ANSWER
    }
}

/// What a command has seen of the farm so far.
#[derive(Clone, Copy)]
pub(super) struct Experience {
    /// Another launcher has just given up on the farm.
    pub follows_outage: bool,
    pub has_connected: bool,
    pub was_served: bool,
}

/// The reason to record if the fault lasts.
pub(super) fn code_of(fault: &Fault) -> &'static str {
    match fault {
        Fault::Denied(_) => "farm-denied",
        Fault::Unreachable(_) => UNREACHABLE,
        Fault::Failed(failure) => match failure.kind() {
            FailureKind::QueueDown => UNREACHABLE,
            FailureKind::NoAgent => NO_AGENT,
            FailureKind::Invalid | FailureKind::OverLimit => "farm-refused",
            _ => "farm-failed",
        },
    }
}

/// How long the fault may last.
pub(super) fn for_fault(fault: &Fault, settings: &Settings, seen: Experience) -> Duration {
    let mut patience = Duration::ZERO;
    if seen.was_served || !seen.follows_outage {
        patience = by_default(fault, settings.strict, seen);
    }
    let is_empty_farm =
        matches!(fault, Fault::Failed(failure) if *failure == Failure::empty_farm());
    let may_pass = match code_of(fault) {
        UNREACHABLE => true,
        NO_AGENT => seen.was_served || is_empty_farm,
        _ => false,
    };
    if may_pass {
        patience.max(settings.patience)
    } else {
        patience
    }
}

/// In strict mode the alternative to waiting is an error, so more is worth waiting for.
fn by_default(fault: &Fault, strict: bool, seen: Experience) -> Duration {
    match fault {
        Fault::Denied(_) => Duration::ZERO,
        Fault::Unreachable(_) if strict && seen.has_connected => RESTART,
        Fault::Unreachable(_) if strict || seen.has_connected => FIRST_ANSWER,
        Fault::Unreachable(_) => Duration::ZERO,
        Fault::Failed(failure) => match failure.kind() {
            FailureKind::QueueDown if strict || seen.was_served => RESTART,
            FailureKind::QueueDown => FIRST_ANSWER,
            FailureKind::NoAgent if strict && seen.was_served => RESTART,
            _ => Duration::ZERO,
        },
    }
}
