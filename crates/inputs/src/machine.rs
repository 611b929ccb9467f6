//! The inputs that no system call shows: the environment and the CPU.

use crate::files::bytes_of;
use kfarm_proto::{Digest, SearchFact, SearchResult};
use kfarm_telemetry::OrLog;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Variables that differ between runs or terminals, and that say nothing about a compile. A `*`
/// stands for any end.
const PASSING: &str = "_ PWD OLDPWD SHLVL MAKE* MFLAGS NINJA_* KFARM_* TMPDIR TRACEPARENT TRACESTATE \
    OTEL_* SSH_* XDG_SESSION_* SLURM_* SLURMD_* PBS_* LSB_* CI_* GITHUB_* HYPERFINE_* DISPLAY WINDOWID STY \
    WINDOW TMUX TMUX_PANE TERM_SESSION_ID DBUS_SESSION_BUS_ADDRESS VSCODE_* GPG_TTY KRB5CCNAME";

/// The lines of `/proc/cpuinfo` that decide what `-march=native` means.
const CPU_FIELDS: [&str; 6] = [
    "vendor_id",
    "cpu family",
    "model",
    "flags",
    "Features",
    "CPU ",
];

/// Whether the name is one of a list such as `LANG LC_*`.
fn is_among(list: &str, name: &OsStr) -> bool {
    list.split(' ').any(|known| match known.strip_suffix('*') {
        Some(start) => name.as_bytes().starts_with(start.as_bytes()),
        None => name == known,
    })
}

fn variables_where(is_wanted: impl Fn(&OsStr) -> bool) -> Vec<(OsString, OsString)> {
    let mut variables: Vec<_> = std::env::vars_os()
        .filter(|(name, _)| is_wanted(name))
        .collect();
    variables.sort();
    variables
}

/// The variables that are set, of a list such as `LANG LC_*`.
pub fn variables(list: &str) -> Vec<(OsString, OsString)> {
    variables_where(|name| is_among(list, name))
}

/// Every variable that a program might compile differently by.
pub fn lasting_variables() -> Vec<(OsString, OsString)> {
    variables_where(|name| !is_among(PASSING, name))
}

pub fn digest_of_variables(variables: &[(OsString, OsString)]) -> Digest {
    let parts: Vec<&[u8]> = variables
        .iter()
        .flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()])
        .collect();
    Digest::of(&parts.join(&0))
}

pub(crate) fn environment() -> Digest {
    digest_of_variables(&lasting_variables())
}

/// The model and the features of the first CPU.
pub(crate) fn cpu() -> Option<Digest> {
    let file = fs_err::File::open("/proc/cpuinfo").or_log("cannot identify the CPU")?;
    let first_cpu = BufReader::new(file)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let fields: String = first_cpu
        .filter(|line| CPU_FIELDS.iter().any(|field| line.starts_with(field)))
        .collect();
    Some(Digest::of(fields.as_bytes()))
}

/// What a search through a variable such as `PATH` now finds for each name.
pub(crate) fn search<'a>(variable: &str, names: impl IntoIterator<Item = &'a Path>) -> SearchFact {
    let value = std::env::var_os(variable).unwrap_or_default();
    let mut results = Vec::new();
    for name in names {
        let mut paths = std::env::split_paths(&value).map(|folder| folder.join(name));
        let found = paths.find(|path| path.is_file()).unwrap_or_default();
        results.push(SearchResult {
            name: bytes_of(name),
            found: bytes_of(found),
        });
    }
    SearchFact {
        variable: variable.to_owned(),
        value: bytes_of(value),
        results,
    }
}
