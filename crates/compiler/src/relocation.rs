//! Decides whether a command's paths may be made relative to the base folder, and how.

use crate::base::Base;
use crate::flags::{Argument, Meaning, starts_with_any};
use bstr::ByteSlice;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tracing::debug;

#[derive(Clone, Copy)]
pub(crate) struct Relocation<'a> {
    pub base: &'a Base,
    /// Each path keeps all of its names below the base, so that a prefix map still fits it.
    pub keeps_prefixes: bool,
}

/// The prefix that a prefix map replaces, and what replaces it.
fn prefix_map(flag: &Argument) -> Option<[&Path; 2]> {
    let (old, new) = flag
        .value()
        .as_os_str()
        .as_bytes()
        .split_once_str("=")
        .filter(|_| flag.is(Meaning::PrefixMap))?;
    Some([old, new].map(|path| OsStr::from_bytes(path).as_ref()))
}

impl<'a> Relocation<'a> {
    /// Returns `None` if relative paths would change what the words mean.
    pub fn of(base: &'a Base, arguments: &[Argument]) -> Option<Self> {
        let mut keeps_prefixes = false;
        let mut is_passed_on = false;
        for flag in arguments {
            let word = &flag.words[flag.words.len() - 1];
            // A map that is meant for another tool cannot be given a twin.
            let mut has_meaning = flag.implies(Meaning::BySpelling)
                || word.as_bytes().contains_str("prefix-map")
                    && (is_passed_on || prefix_map(flag).is_none());
            is_passed_on = starts_with_any(word, "-X");
            if let Some([old, _]) = prefix_map(flag) {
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
            && arguments
                .iter()
                .any(|flag| flag.is_input() && base.is_like_top(flag.value()))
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

    /// The words that do the same as an argument, with relative paths.
    pub fn words(self, flag: &Argument) -> Vec<OsString> {
        if let Some([old, new]) = prefix_map(flag)
            && let Some(old) = self.base.through_top(old)
        {
            return flag.with_value(
                [old.as_os_str(), new.as_os_str()]
                    .join("=".as_ref())
                    .as_ref(),
            );
        }
        match self.path(flag.value()) {
            Some(path) if flag.is_input() || flag.is_output() => flag.with_value(&path),
            _ => flag.words.clone(),
        }
    }
}
