//! The files and folders that a frontend's flags name.

use super::sort::sort;
use super::stage::Side;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) const USER_FOLDERS: &str =
    "-I -isystem -iquote -idirafter -c-isystem -cxx-isystem -objc-isystem -objcxx-isystem";
pub(crate) const FORCED: &str = "-include -imacros";

/// Flags that name a file other than source text. The name follows in the same word if the flag
/// ends in `=`.
pub(crate) const DATA: &str = "-include-pch -fprofile-instrument-use-path= -fprofile-sample-use= -fprofile-list= \
    -fprofile-remapping-file= -fsanitize-ignorelist= -fsanitize-system-ignorelist= -fdepfile-entry= \
    -fsanitize-coverage-allowlist= -fsanitize-coverage-ignorelist=";

/// These flags spell paths in ways that kfarm does not follow.
const OPAQUE: &str = "-ivfsoverlay -iprefix -iwithprefix -iwithprefixbefore -iwithsysroot";

#[derive(Debug, Default)]
pub struct Inputs {
    /// Where headers are looked for.
    pub folders: BTreeSet<PathBuf>,
    /// Clang's own folder.
    pub resources: BTreeSet<PathBuf>,
    pub data: BTreeSet<PathBuf>,
    /// The flags' macros and forced headers, as directives.
    pub prelude: Vec<u8>,
    pub forced: BTreeSet<PathBuf>,
    pub sysroot: Option<PathBuf>,
    /// A flag that may lead to any file.
    pub opaque: Option<String>,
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
            match sort(flags, Side::Host) {
                Ok(sorted) => sorted.into_iter().for_each(|(_, flag)| inputs.add(flag)),
                Err(unknown) => inputs.opaque = Some(unknown.0),
            }
            // A precompiled header reads literals from its sources, which only the depfile lists.
            if flags.iter().any(|flag| flag == "-include-pch")
                && !flags.iter().any(|flag| flag == "-sys-header-deps")
            {
                inputs.opaque = Some("-include-pch with -MMD".to_owned());
            }
        }
        inputs
    }

    fn add(&mut self, flag: &[OsString]) {
        let folder = value_in(USER_FOLDERS, flag)
            .or_else(|| value_in("-internal-isystem -internal-externc-isystem", flag));
        let is_in_sysroot = folder.is_some_and(|path| {
            path.as_bytes().starts_with(b"=") || path.as_bytes().starts_with(b"$SYSROOT")
        });
        let is_header_map = folder.is_some_and(|path| path.as_bytes().ends_with(b".hmap"));
        if value_in(OPAQUE, flag).is_some() || is_in_sysroot || is_header_map {
            self.opaque = Some(flag[0].display().to_string());
        }
        self.folders.extend(folder.map(PathBuf::from));
        self.resources
            .extend(value_in("-resource-dir", flag).map(PathBuf::from));
        self.data.extend(value_in(DATA, flag).map(PathBuf::from));
        self.sysroot = value_in("-isysroot", flag)
            .map(PathBuf::from)
            .or(self.sysroot.take());
        if let Some(header) = value_in(FORCED, flag) {
            self.forced.insert(header.into());
            self.prelude
                .extend([b"#include \"", header.as_bytes(), b"\"\n"].concat());
        }
        if let Some(definition) = value_in("-D", flag) {
            let parts: Vec<&[u8]> = definition
                .as_bytes()
                .splitn(2, |&byte| byte == b'=')
                .collect();
            self.prelude
                .extend([b"#define ", &parts.join(&b' ')[..], b"\n"].concat());
        }
    }
}
