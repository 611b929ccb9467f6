//! Rewrites the paths in clang's flags for a base folder. Macros keep their values, which are the
//! program's data.

use super::flags::inputs::{DATA, FORCED, USER_FOLDERS, value_in};
use super::flags::{self, Side};
use crate::base::Base;
use crate::unit::Unit;
use kfarm_telemetry::OrLog;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const WORKING_FOLDER: &str = "-fdebug-compilation-dir= -fcoverage-compilation-dir=";
const PREFIX_MAPS: &str = "-fdebug-prefix-map= -fmacro-prefix-map= -fcoverage-prefix-map=";

pub(super) fn relocate(base: &Base, unit: &mut Unit) {
    if let Some(relative) = base.relative(&unit.source) {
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
                .flat_map(|(_, flag)| relocate_flag(base, flag))
                .collect();
        }
    }
    unit.base = Some(base.real.clone());
}

fn relocate_flag(base: &Base, flag: &[OsString]) -> Vec<OsString> {
    if let Some(folder) = value_in(WORKING_FOLDER, flag)
        && base.relative(folder.as_ref()).is_some()
    {
        return with_value(flag, folder, Path::new("."));
    }
    if let Some(path) = [USER_FOLDERS, FORCED, DATA]
        .into_iter()
        .find_map(|names| value_in(names, flag))
        && let Some(relative) = base.relative(path.as_ref())
    {
        return with_value(flag, path, &relative);
    }
    if let Some(map) = value_in(PREFIX_MAPS, flag)
        && let Some(old) = map.as_bytes().split(|&byte| byte == b'=').next()
        && base.relative(OsStr::from_bytes(old).as_ref()).is_some()
    {
        // No path is left for the flag to map.
        return Vec::new();
    }
    flag.to_vec()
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
            relocate_flag(
                &base,
                &flag.split(' ').map(OsString::from).collect::<Vec<_>>(),
            )
            .join(" ".as_ref())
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
            ("-fmacro-prefix-map=/link=x", ""),
        ];
        for (flag, expected) in pairs.iter() {
            assert_eq!(relocated(flag), *expected);
        }
    }
}
