//! Tells whether a program has used the clock. Every compiler asks for the time, but the C library
//! reads the time zone only when a program formats one. That is how a use of `__TIME__` shows, however
//! it is spelled.

use crate::files::starts_with;
use bstr::ByteSlice;
use kfarm_watch::Program;
use std::path::{Path, PathBuf};

pub(crate) struct TimeZones {
    /// The file that `TZ` names, and the folder that `TZDIR` does.
    named: Vec<PathBuf>,
    /// The value of `TZ`.
    zone: Option<String>,
}

impl TimeZones {
    pub fn new() -> Self {
        let value = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let paths = ["TZ", "TZDIR"].into_iter().filter_map(value);
        Self {
            named: paths
                .map(|path| PathBuf::from(path.trim_start_matches(':')))
                .filter(|path| path.iter().next().is_some())
                .collect(),
            zone: value("TZ"),
        }
    }

    /// A C library under a prefix has these names below that prefix.
    pub fn has(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        bytes.ends_with(b"/localtime")
            || bytes.contains_str("/zoneinfo/")
            || self.named.iter().any(|place| path.starts_with(place))
    }

    /// Whether the program could format a time and read no file. GNU's C library looks for a file
    /// even for a zone such as `UTC0`.
    pub fn are_hidden_by(&self, program: &Program) -> bool {
        self.zone
            .as_ref()
            .is_some_and(|zone| zone == ":" || !program.has_glibc)
    }
}

pub(crate) fn is_time_zone(file: &Path) -> bool {
    starts_with(file, b"TZif")
}
