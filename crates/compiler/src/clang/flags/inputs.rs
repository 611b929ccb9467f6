//! The files and folders that a frontend's flags name.

use super::sort::sort;
use super::stage::Side;
use kfarm_telemetry::OrLog;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) const USER_FOLDERS: &str =
    "-I -isystem -iquote -idirafter -c-isystem -cxx-isystem -objc-isystem -objcxx-isystem";
pub(crate) const FORCED: &str = "-include -imacros";

/// Flags that name a file other than source text. The name follows in the same word if the flag
/// ends in `=`.
const DATA: &str = "-include-pch -fprofile-instrument-use-path= -fprofile-sample-use= -fprofile-list= \
    -fprofile-remapping-file= -fsanitize-ignorelist= -fsanitize-system-ignorelist= -fdepfile-entry= \
    -fsanitize-coverage-allowlist= -fsanitize-coverage-ignorelist= -mlink-builtin-bitcode";

#[derive(Debug, Default)]
pub struct Inputs {
    /// Where headers are looked for.
    pub folders: BTreeSet<PathBuf>,
    /// Clang's own folder.
    pub resources: BTreeSet<PathBuf>,
    pub data: BTreeSet<PathBuf>,

    pub forced: BTreeSet<PathBuf>,
}

/// The flag's value if it is one of `names`, whether that is in the same word or the next.
pub(crate) fn value_in<'a>(names: &str, flag: &'a [OsString]) -> Option<&'a OsStr> {
    names.split_whitespace().find_map(|name| {
        match (
            flag[0].as_bytes().strip_prefix(name.as_bytes())?,
            flag.get(1),
        ) {
            (b"", Some(value)) => Some(value.as_os_str()),
            (joined, None) if name.ends_with('=') || name.len() == 2 => {
                Some(OsStr::from_bytes(joined))
            }
            _ => None,
        }
    })
}

impl Inputs {
    pub fn of(passes: &[Vec<OsString>]) -> Self {
        let mut inputs = Self::default();
        for flags in passes {
            for (_, flag) in sort(flags, Side::Host)
                .or_log("cannot tell which files the flags name")
                .unwrap_or_default()
            {
                inputs.add(flag);
            }
        }
        inputs
    }

    fn add(&mut self, flag: &[OsString]) {
        let folder = value_in(USER_FOLDERS, flag)
            .or_else(|| value_in("-internal-isystem -internal-externc-isystem", flag));

        self.folders.extend(folder.map(PathBuf::from));
        self.resources
            .extend(value_in("-resource-dir", flag).map(PathBuf::from));
        self.data.extend(value_in(DATA, flag).map(PathBuf::from));
        self.forced
            .extend(value_in(FORCED, flag).map(PathBuf::from));
    }
}
