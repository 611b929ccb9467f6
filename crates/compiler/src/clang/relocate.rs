//! Rewrites the paths in clang's flags for a base folder. Macros keep their values, which are the
//! program's data.

use crate::base::Base;
use crate::flags::{Argument, Meaning, Reader, starts_with_any};
use crate::relocation::Relocation;
use crate::unit::Unit;
use kfarm_proto::Digest;
use std::ffi::OsString;
use std::path::Path;

/// Makes the unit's paths relative where they lie in the base folder.
pub fn relocate(base: &Base, unit: &mut Unit) {
    let mut words = [&unit.frontend_flags[..], &unit.in_place_flags].concat();
    words.push(unit.source.clone().into());
    let Some(relocation) = Relocation::of(base, &Reader::Cc1.read(&words)) else {
        return;
    };
    let has_debug_info = words
        .iter()
        .any(|word| starts_with_any(word, "-debug-info-kind="));
    if let Some(relative) = relocation.path(&unit.source) {
        unit.source = relative;
    }
    let object = relocation
        .path(&unit.outputs.object)
        .unwrap_or_else(|| unit.outputs.object.clone());
    // The driver's id of a HIP or CUDA unit is a hash of its absolute paths.
    let macros = Vec::from_iter(
        unit.frontend_flags
            .chunk_by(|a, _| a == "-D")
            .filter(|words| words[0] == "-D"),
    );
    let id = Digest::of(
        format!(
            "{:?}",
            (
                &base.inside,
                &unit.source,
                object,
                macros,
                &unit.backend_flags
            )
        )
        .as_bytes(),
    );
    let of_devices = unit
        .devices
        .iter_mut()
        .map(|device| &mut device.frontend_flags);
    for words in of_devices.chain([&mut unit.frontend_flags, &mut unit.in_place_flags]) {
        let flags = Reader::Cc1.read(words);
        *words = flags
            .iter()
            .flat_map(|flag| match flag.name {
                "-cuid=" => flag.with_value(id.to_string()[..16].as_ref()),
                _ => relocate_flag(relocation, flag, has_debug_info),
            })
            .collect();
    }
    unit.base = Some(base.real.clone());
}

fn relocate_flag(
    relocation: Relocation<'_>,
    flag: &Argument,
    has_debug_info: bool,
) -> Vec<OsString> {
    if flag.is(Meaning::WorkingFolder)
        && let Some(relative) = relocation.path(flag.value())
    {
        // Only a prefix map needs the folder's own name, and only for debug info.
        let is_mapped = relocation.keeps_prefixes && has_debug_info;
        return flag.with_value(if is_mapped { &relative } else { Path::new(".") });
    }
    relocation.words(flag)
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
            let flags = Reader::Cc1.read(&Vec::from_iter(flag.split(' ')));
            relocate_flag(Relocation::of(&base, &flags).unwrap(), &flags[0], false)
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
