//! The inputs that are no files: the environment and the CPU.

use kfarm_process::{host_name, is_own_variable};
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::unix::ffi::OsStrExt;

/// The C library and its loader read these without a call that could be watched, so every key has
/// them. `LD_LIBRARY_PATH` counts by the libraries that it leads to.
pub const OF_THE_C_LIBRARY: &str = "GCONV_PATH POSIXLY_CORRECT LD_PRELOAD LD_AUDIT LD_DEBUG* LD_DYNAMIC_WEAK \
    LD_HWCAP_MASK LD_ORIGIN_PATH LD_SHOW_AUXV LD_TRACE_*";

/// It reads these in the same way. In a known compiler they change nothing but messages.
pub const OF_THE_LOCALE: &str = "LANG LANGUAGE LC_* LOCPATH NLSPATH OUTPUT_CHARSET";

/// These decide only how messages look.
pub const OF_THE_TERMINAL: &str = "TERM COLORTERM COLUMNS NO_COLOR TERM_URLS";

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
pub fn is_among(list: &str, name: &OsStr) -> bool {
    list.split(' ').any(|known| match known.strip_suffix('*') {
        Some(start) => name.as_bytes().starts_with(start.as_bytes()),
        None => name == known,
    })
}

/// The variables that tools get.
#[derive(Clone, Debug)]
pub enum Variables {
    Own,
    /// Those of a client.
    Sent(BTreeMap<OsString, OsString>),
}

impl Variables {
    pub(crate) fn get(&self, name: impl AsRef<OsStr>) -> Option<OsString> {
        match self {
            Self::Own => std::env::var_os(name),
            Self::Sent(sent) => sent.get(name.as_ref()).cloned(),
        }
    }

    /// The digest of a variable's value, if it is set. A value may be a secret, and so is not stored.
    pub(crate) fn digest(&self, name: &OsStr) -> Option<Digest> {
        Some(Digest::of(self.get(name)?.as_bytes()))
    }

    pub(crate) fn locale(&self) -> Digest {
        let set = match self {
            Self::Own => variables(OF_THE_LOCALE),
            Self::Sent(sent) => sent
                .clone()
                .into_iter()
                .filter(|(name, _)| is_among(OF_THE_LOCALE, name))
                .collect(),
        };
        digest_of_variables(&set)
    }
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

/// Enough of each of those variables to tell which has changed.
pub fn marks_of_variables() -> impl Iterator<Item = (String, u32)> {
    variables_where(|name| !is_own_variable(name))
        .into_iter()
        .map(|(name, value)| {
            let hash = Digest::of(value.as_bytes()).hash;
            (
                name.display().to_string(),
                u16::from_le_bytes([hash[0], hash[1]]).into(),
            )
        })
}

/// What decides the colours and the width of a compiler's messages.
pub fn terminal() -> Digest {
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
