//! Decides whether a command's paths may be made relative to the base folder, and how.

use crate::base::Base;
use crate::path_words::path_words;
use bstr::ByteSlice;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tracing::debug;

/// With a flag that starts in one of these ways, the spelling of a path has a meaning. A profile
/// names static functions by it, an ignore list or a plugin matches it, a precompiled header holds it, and a
/// recorded command shows it.
const PATHS_HAVE_MEANING: &str = "-fprofile -fcs-profile -fauto-profile -fbranch-probabilities --coverage \
    -coverage -ftest-coverage -fcoverage-mapping -fmemory-profile -fsanitize-ignorelist -fsanitize-blacklist \
    -fsanitize-coverage-allowlist -fsanitize-coverage-ignorelist -fsanitize-undefined-strip-path \
    -finstrument-functions-exclude-file -fxray -ivfsoverlay -include-pch -fmodule -fprebuilt-module \
    --warning-suppression-mappings -funique-internal-linkage-names -grecord-gcc-switches -grecord-command-line \
    -frecord-gcc-switches -frecord-command-line -dwarf-debug-flags -record-command-line -MJ -fplugin -fpass-plugin -load";

const PREFIX_MAPS: [&str; 4] = [
    "-ffile-prefix-map=",
    "-fdebug-prefix-map=",
    "-fmacro-prefix-map=",
    "-fcoverage-prefix-map=",
];

#[derive(Clone, Copy)]
pub(crate) struct Relocation<'a> {
    pub base: &'a Base,
    /// Each path keeps all of its names below the base, so that a prefix map still fits it.
    pub keeps_prefixes: bool,
}

/// A prefix map's flag, the prefix that it replaces, and the rest from the `=` on.
fn prefix_map(word: &OsStr) -> Option<(&'static str, &Path, &[u8])> {
    let flag = PREFIX_MAPS
        .into_iter()
        .find(|flag| word.as_bytes().starts_with(flag.as_bytes()))?;
    let map = &word.as_bytes()[flag.len()..];
    let (old, rest) = map.split_at(map.iter().position(|&byte| byte == b'=')?);
    Some((flag, OsStr::from_bytes(old).as_ref(), rest))
}

impl<'a> Relocation<'a> {
    /// Returns `None` if relative paths would change what the words mean.
    pub fn of<W: AsRef<OsStr>>(base: &'a Base, words: &[W]) -> Option<Self> {
        let mut keeps_prefixes = false;
        let mut is_passed_on = false;
        for word in words.iter().map(AsRef::as_ref) {
            let mut has_meaning = PATHS_HAVE_MEANING
                .split(' ')
                .any(|start| word.as_bytes().starts_with(start.as_bytes()));
            // A map that is meant for another tool cannot be given a twin.
            has_meaning |= word.as_bytes().contains_str("prefix-map")
                && (is_passed_on || prefix_map(word).is_none());
            is_passed_on = word.as_bytes().starts_with(b"-X") || word == "--compiler-options";
            if let Some((_, old, _)) = prefix_map(word) {
                let is_inside = base.through_top(old).is_some();
                keeps_prefixes |= is_inside;
                // Such a map would fit other paths than before.
                has_meaning |= !is_inside && (old.is_relative() || base.starts_with_text(old));
            }
            if has_meaning {
                debug!(
                    "not using the base folder, since {} goes by how paths are spelled",
                    word.display()
                );
                return None;
            }
        }
        if keeps_prefixes
            && path_words(words)
                .iter()
                .any(|word| word.kind.is_input() && base.is_like_top(word.path))
        {
            debug!("not using the base folder, since a prefix map could then fit a relative path");
            return None;
        }
        Some(Self {
            base,
            keeps_prefixes,
        })
    }

    /// The path to give the compiler, for an absolute path in the base.
    pub fn path(self, path: &Path) -> Option<PathBuf> {
        if self.keeps_prefixes {
            self.base.through_top(path)
        } else {
            self.base.relative(path)
        }
    }

    /// The prefix map that does the same to relocated paths, for one of a path in the base.
    pub fn prefix_map(self, word: &OsStr) -> Option<OsString> {
        let (flag, old, rest) = prefix_map(word)?;
        let old = self.base.through_top(old)?;
        Some(
            OsStr::from_bytes(&[flag.as_bytes(), old.as_os_str().as_bytes(), rest].concat())
                .to_owned(),
        )
    }
}
