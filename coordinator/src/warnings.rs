//! Keeps the user's choice of warnings out of a backend's key.
//!
//! A backend first runs with every warning on. If it then has nothing to say, no choice could have mattered. Otherwise it
//! runs again, with the user's flags.

use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Failure, Outcome};

/// Loops that could not be vectorised are so common that the flags for this group always stay. It is part of no other.
const COMMON_GROUP: &str = "pass-failed";
const FOR_ALL_GROUPS: [&str; 4] = [
    "-Werror",
    "-Wno-error",
    "-Wfatal-errors",
    "-Wno-fatal-errors",
];

fn chooses_groups(flag: &str) -> bool {
    (flag.starts_with("-W") || flag.starts_with("-pedantic"))
        && !flag.contains(COMMON_GROUP)
        && !FOR_ALL_GROUPS.contains(&flag)
}

/// The flags with every warning on, unless the user's own speak of every warning.
pub fn every_warning(flags: &[String]) -> Option<Vec<String>> {
    if flags.iter().any(|flag| flag.ends_with("everything")) {
        return None;
    }
    let others = flags.iter().filter(|flag| !chooses_groups(flag)).cloned();
    Some(
        ["-Weverything".to_owned()]
            .into_iter()
            .chain(others)
            .collect(),
    )
}

/// Returns `None` if the action must run as it is.
pub(crate) fn with_every_warning(action: &Action) -> Option<Action> {
    let mut action = action.clone();
    let flags = match action.kind.as_mut()? {
        Kind::HostBackend(backend) => &mut backend.flags,
        Kind::Codegen(codegen) => {
            &mut codegen
                .options
                .as_mut()
                .filter(|options| !options.link_time)?
                .flags
        }
        _ => return None,
    };
    *flags = every_warning(flags)?;
    Some(action)
}

/// Whether a run with every warning may have ended in another way than one with the user's flags would.
pub(crate) fn may_differ(ending: &Result<Outcome, Failure>) -> bool {
    let said = match ending {
        Ok(outcome) => outcome
            .result
            .as_ref()
            .map_or("", |result| &result.diagnostics),
        Err(failure) if failure.message.contains("warned") => return true,
        Err(failure) => &failure.diagnostics,
    };
    said.lines().any(|line| {
        (line.contains("warning: ") || line.contains("[-W"))
            && !line.contains(&format!("-W{COMMON_GROUP}"))
    })
}
