//! The variables that a tool does not inherit, and those that a script uses.

use kfarm_telemetry::TRACEPARENT;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

/// This variable is set for a tool that runs in a slot. A kfarm that such a tool starts, as behind a
/// link that nvcc calls, leaves its command alone.
pub const NESTED: &str = "KFARM_NESTED";

/// This variable holds the real path of the compiler whose place a launcher has taken behind a wrapper.
pub const IN_PLACE_OF: &str = "KFARM_IN_PLACE_OF";

const SECRETS: [&str; 4] = [
    "KFARM_TOKEN",
    "KFARM_AGENT_TOKEN",
    "KFARM_DASHBOARD_TOKEN",
    "KFARM_REDIS_URL",
];

/// This is a secret if one of its URLs has a password.
const STORES: &str = "KFARM_REMOTE";

/// Whether the variable is meant for kfarm. No watched tool gets it, so it is in no key.
pub fn is_own_variable(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"KFARM_") || name == TRACEPARENT
}

pub fn own_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| is_own_variable(name) && name != IN_PLACE_OF)
}

/// The command gets such a variable only if it sets it.
fn withhold(command: &mut Command, name: &OsStr) {
    if !command.get_envs().any(|(set, _)| set == name) {
        command.env_remove(name);
    }
}

/// No tool has any use for a token.
pub fn withhold_secrets(command: &mut Command) {
    for name in SECRETS.into_iter().chain([IN_PLACE_OF]) {
        withhold(command, name.as_ref());
    }
    if std::env::var_os(STORES).is_some_and(|stores| stores.as_bytes().contains(&b'@')) {
        withhold(command, STORES.as_ref());
    }
}

pub(crate) fn withhold_own_variables(command: &mut Command) {
    for (name, _) in own_variables() {
        withhold(command, &name);
    }
}

/// The names after each `$` in text for a shell.
pub fn expanded_by(script: &[u8]) -> impl Iterator<Item = &OsStr> {
    script
        .split(|&byte| byte == b'$')
        .skip(1)
        .filter_map(|part| {
            let part = part.strip_prefix(b"{").unwrap_or(part);
            let name = part
                .split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
                .next()?;
            (!name.is_empty()).then(|| OsStr::from_bytes(name))
        })
}
