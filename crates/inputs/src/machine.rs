//! The inputs that are no files: the environment and the CPU.

use crate::files::{bytes_of, path_of};
use crate::places::LOADER_CACHE;
use crate::stamp::FileStamp;
use bstr::ByteSlice;
use kfarm_process::{host_name, is_own_variable};
use kfarm_proto::{Digest, SearchFact, SearchResult};
use kfarm_telemetry::OrLog;
use prost::bytes::Bytes;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The C library and its loader read these without a call that could be watched, so every key has
/// them. `LD_LIBRARY_PATH` counts by the libraries that it leads to.
pub const OF_THE_C_LIBRARY: &str = "LANG LANGUAGE LC_* LOCPATH NLSPATH GCONV_PATH OUTPUT_CHARSET \
    POSIXLY_CORRECT LD_PRELOAD LD_AUDIT LD_DEBUG* LD_DYNAMIC_WEAK LD_HWCAP_MASK LD_ORIGIN_PATH LD_SHOW_AUXV \
    LD_TRACE_*";

/// These decide only how messages look.
pub(crate) const OF_THE_TERMINAL: &str = "TERM COLORTERM COLUMNS NO_COLOR TERM_URLS";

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
pub(crate) fn is_among(list: &str, name: &OsStr) -> bool {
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

/// The digest of a variable's value, if it is set. A value may be a secret, and so is not stored.
pub(crate) fn value_of(name: &OsStr) -> Option<Digest> {
    Some(Digest::of(std::env::var_os(name)?.as_bytes()))
}

fn digest_of_variables(variables: &[(OsString, OsString)]) -> Digest {
    let parts: Vec<&[u8]> = variables
        .iter()
        .flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()])
        .collect();
    Digest::of(&parts.join(&0))
}

/// All that a program may learn of its surroundings without a file: every variable, the machine's name
/// and the user's id.
pub fn environment() -> Digest {
    let mut variables = variables_where(|name| !is_own_variable(name));
    let user = rustix::process::geteuid().as_raw().to_string();
    variables.push((host_name().into(), user.into()));
    digest_of_variables(&variables)
}

/// What decides the colours and the width of a compiler's messages.
pub(crate) fn terminal() -> Digest {
    if !io::stderr().is_terminal() {
        return digest_of_variables(&variables("COLUMNS"));
    }
    let width = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
    let mut variables = variables(OF_THE_TERMINAL);
    variables.push(("width".into(), width.to_string().into()));
    digest_of_variables(&variables)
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

/// What decides a search: a variable's value, or the state of the loader's cache.
pub(crate) fn basis_of_search(through: &str) -> Bytes {
    if through == LOADER_CACHE {
        return format!("{:?}", FileStamp::at(through.as_ref()).map(FileStamp::hash)).into();
    }
    bytes_of(std::env::var_os(through).unwrap_or_default())
}

/// What a search through a variable such as `PATH`, or through the loader's cache, now finds for each
/// name.
pub(crate) fn search<'a>(through: &str, names: impl IntoIterator<Item = &'a Path>) -> SearchFact {
    let value = basis_of_search(through);
    let cache = (through == LOADER_CACHE).then(|| std::fs::read(through).unwrap_or_default());
    let mut results = Vec::new();
    for name in names {
        let found = match &cache {
            // The cache ends in the libraries' paths, each with a zero byte after it.
            Some(cache) => {
                let end = [b"/", name.as_os_str().as_bytes(), b"\0"].concat();
                let paths = cache
                    .find_iter(&end)
                    .map(|at| cache[..at].rsplit(|&byte| byte == 0).next());
                Vec::from_iter(paths.flatten()).join(&0).into()
            }
            None => {
                let mut paths =
                    std::env::split_paths(path_of(&value)).map(|folder| folder.join(name));
                bytes_of(paths.find(|path| path.is_file()).unwrap_or_default())
            }
        };
        results.push(SearchResult {
            name: bytes_of(name),
            found,
        });
    }
    SearchFact {
        variable: through.to_owned(),
        value,
        results,
    }
}
