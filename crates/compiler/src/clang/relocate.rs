//! Rewrites the paths in clang's flags for a base folder. Macros keep their values, which are the
//! program's data.

use super::flags::inputs::{FORCED, USER_FOLDERS, value_in};
use super::flags::{self, Side};
use crate::base::Base;
use crate::relocation::Relocation;
use crate::unit::Unit;
use kfarm_telemetry::OrLog;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const WORKING_FOLDER: &str = "-fdebug-compilation-dir= -fcoverage-compilation-dir=";

pub(super) fn relocate(base: &Base, unit: &mut Unit) {
    let mut words = [&unit.frontend_flags[..], &unit.in_place_flags].concat();
    words.push(unit.source.clone().into());
    let Some(relocation) = Relocation::of(base, &words) else {
        return;
    };
    let has_debug_info = words
        .iter()
        .any(|word| word.as_bytes().starts_with(b"-debug-info-kind="));
    if let Some(relative) = relocation.path(&unit.source) {
        unit.source = relative;
    }
    let of_devices = unit
        .devices
        .iter_mut()
        .map(|device| &mut device.frontend_flags);
    for words in of_devices.chain([&mut unit.frontend_flags, &mut unit.in_place_flags]) {
        if let Some(sorted) = flags::sort(words, Side::Host).or_log("keeping absolute paths") {
            *words = sorted
                .into_iter()
                .flat_map(|(_, flag)| relocate_flag(relocation, flag, has_debug_info))
                .collect();
        }
    }
    unit.base = Some(base.real.clone());
}

fn relocate_flag(
    relocation: Relocation<'_>,
    flag: &[OsString],
    has_debug_info: bool,
) -> Vec<OsString> {
    if let Some(folder) = value_in(WORKING_FOLDER, flag)
        && let Some(relative) = relocation.path(folder.as_ref())
    {
        // Only a prefix map needs the folder's own name, and only for debug info.
        let is_mapped = relocation.keeps_prefixes && has_debug_info;
        return with_value(
            flag,
            folder,
            if is_mapped { &relative } else { Path::new(".") },
        );
    }
    if let Some(path) = [USER_FOLDERS, FORCED]
        .into_iter()
        .find_map(|names| value_in(names, flag))
        && let Some(relative) = relocation.path(path.as_ref())
    {
        return with_value(flag, path, &relative);
    }
    match relocation.prefix_map(&flag[0]) {
        Some(map) => vec![map],
        None => flag.to_vec(),
    }
}

/// The flag with `new` in place of `old`, which ends its last word.
fn with_value(flag: &[OsString], old: &OsStr, new: &Path) -> Vec<OsString> {
    let mut words = flag.to_vec();
    if let Some(last) = words.last_mut() {
        let start = &last.as_bytes()[..last.len() - old.len()];
        *last = OsStr::from_bytes(&[start, new.as_os_str().as_bytes()].concat()).to_owned();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_in_the_base_become_relative() {
        let base = Base {
            spelled: "/link".into(),
            real: "/real/p".into(),
            inside: "build/sub".into(),
        };
        let relocated = |flag: &str| {
            let words: Vec<OsString> = flag.split(' ').map(OsString::from).collect();
            relocate_flag(Relocation::of(&base, &words).unwrap(), &words, false).join(" ".as_ref())
        };
        let pairs = [
            ("-I /link/src", "-I ../../src"),
            ("-I/real/p/build/sub", "-I."),
            ("-include /real/p/build/sub/-a.h", "-include ./-a.h"),
            ("-isystem /real/pq", "-isystem /real/pq"),
            ("-D ROOT=/link", "-D ROOT=/link"),
            (
                "-fdebug-compilation-dir=/link/build/sub",
                "-fdebug-compilation-dir=.",
            ),
            (
                "-fmacro-prefix-map=/link/build/=x",
                "-fmacro-prefix-map=../../build/=x",
            ),
        ];
        for (flag, expected) in pairs.iter() {
            assert_eq!(relocated(flag), *expected);
        }
    }
}
