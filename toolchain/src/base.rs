//! Makes a unit's paths relative, so that its outputs are the same in every copy of a project.

use crate::flags::inputs::{DATA, FORCED, USER_FOLDERS, value_in};
use crate::flags::{self, Side};
use crate::plan::Unit;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

const WORKING_FOLDER: &str = "-fdebug-compilation-dir= -fcoverage-compilation-dir=";
const PREFIX_MAPS: &str = "-fdebug-prefix-map= -fmacro-prefix-map= -fcoverage-prefix-map=";

/// A folder that holds the working folder.
#[derive(Clone, Debug)]
pub struct Base {
    pub spelled: PathBuf,
    /// Without links.
    pub real: PathBuf,
    /// The way from it to the working folder.
    pub inside: PathBuf,
}

impl Base {
    /// `None` if the working folder is elsewhere.
    pub fn new(folder: &Path) -> Option<Self> {
        let real = folder.canonicalize().ok()?;
        let inside = std::env::current_dir().ok()?.strip_prefix(&real).ok()?.to_owned();
        Some(Self { spelled: std::path::absolute(folder).ok()?, real, inside })
    }

    /// The path from the working folder, for an absolute path in the base.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.spelled).or_else(|_| path.strip_prefix(&self.real)).ok()?;
        let common = rest.components().zip(self.inside.components()).take_while(|(a, b)| a == b).count();
        let up = self.inside.components().skip(common).map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(rest.components().skip(common)).collect();
        let needs_dot = relative.as_os_str().as_bytes().first().is_none_or(|first| b"-@=".contains(first));
        Some(if needs_dot { Path::new(".").join(relative).components().collect() } else { relative })
    }

    fn relocate_flag(&self, flag: &[OsString]) -> Vec<OsString> {
        let with_value = |old: &OsStr, new: &Path| {
            let last = flag[flag.len() - 1].as_bytes();
            let word = [&last[..last.len() - old.len()], new.as_os_str().as_bytes()].concat();
            flag[..flag.len() - 1].iter().cloned().chain([OsStr::from_bytes(&word).to_owned()]).collect()
        };
        let mapped = value_in(PREFIX_MAPS, flag).and_then(|map| map.as_bytes().split(|&byte| byte == b'=').next());
        let path = [USER_FOLDERS, FORCED, DATA].into_iter().find_map(|names| value_in(names, flag));
        match (value_in(WORKING_FOLDER, flag), path.and_then(|path| Some((path, self.relative(path.as_ref())?)))) {
            (Some(folder), _) if self.relative(folder.as_ref()).is_some() => with_value(folder, ".".as_ref()),
            (_, Some((old, new))) => with_value(old, &new),
            // No path is left for it to map.
            _ if mapped.is_some_and(|old| self.relative(OsStr::from_bytes(old).as_ref()).is_some()) => Vec::new(),
            _ => flag.to_vec(),
        }
    }

    /// Macros keep their values, which are the program's data.
    pub fn relocate(&self, unit: &mut Unit) {
        unit.source = self.relative(&unit.source).unwrap_or_else(|| unit.source.clone());
        let of_devices = unit.devices.iter_mut().map(|device| &mut device.frontend_flags);
        for words in of_devices.chain([&mut unit.frontend_flags, &mut unit.in_place_flags]) {
            if let Ok(sorted) = flags::sort(words, Side::Host) {
                *words = sorted.into_iter().flat_map(|(_, flag)| self.relocate_flag(flag)).collect();
            }
        }
        unit.base = Some(self.real.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_in_the_base_become_relative() {
        let base = Base { spelled: "/link".into(), real: "/real/p".into(), inside: "build/sub".into() };
        let relocated = |flag: &str| {
            base.relocate_flag(&flag.split(' ').map(OsString::from).collect::<Vec<_>>()).join(" ".as_ref())
        };
        let pairs = [
            ("-I /link/src", "-I ../../src"),
            ("-I/real/p/build/sub", "-I."),
            ("-include /real/p/build/sub/-a.h", "-include ./-a.h"),
            ("-isystem /real/pq", "-isystem /real/pq"),
            ("-D ROOT=/link", "-D ROOT=/link"),
            ("-fdebug-compilation-dir=/link/build/sub", "-fdebug-compilation-dir=."),
            ("-fmacro-prefix-map=/link=x", ""),
        ];
        pairs.iter().for_each(|(flag, expected)| assert_eq!(relocated(flag), *expected));
    }
}
