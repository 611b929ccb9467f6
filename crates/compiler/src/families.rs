//! The known families of compilers, and the questions that go to all of them.

pub(crate) use crate::family::is_among;
pub use crate::family::{Clock, Family};
use crate::fortran;
use bstr::ByteSlice;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) static ALL: [Family; 5] = [
    crate::gcc::family::FAMILY,
    crate::clang::family::FAMILY,
    fortran::GFORTRAN,
    fortran::FLANG,
    crate::nvcc::family::FAMILY,
];

/// A program's name without a target or a version, as `gcc` for `x86_64-linux-gnu-gcc-12`.
pub fn plain_name(program: &Path) -> &str {
    let name = program
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    let name = name
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        .strip_suffix('-')
        .unwrap_or(name);
    if name.contains("-linux-") {
        name.rsplit('-').next().unwrap_or(name)
    } else {
        name
    }
}

fn known(program: &Path) -> Option<&'static Family> {
    let name = plain_name(program);
    ALL.iter()
        .find(|family| is_among(family.drivers, name) || is_among(family.parts, name))
}

/// The family of a driver or of one of its parts, by its real path.
pub fn of(program: &Path) -> &'static Family {
    known(program).unwrap_or(&Family::UNKNOWN)
}

pub fn is_known(program: &Path) -> bool {
    known(program).is_some()
}

pub fn is_driver(program: &Path) -> bool {
    is_among(of(program).drivers, plain_name(program))
}

/// Whether the program is GCC's compiler proper for C or C++, which has no assembler in it.
pub fn is_cc1(program: &Path) -> bool {
    is_among("cc1 cc1plus", plain_name(program))
}

pub fn is_shell(program: &Path) -> bool {
    is_among("sh dash bash", plain_name(program))
}

/// The first program that may read any variable. `started` has the real path and the words of each.
pub fn first_unknown(started: &[(PathBuf, Vec<OsString>)]) -> Option<&Path> {
    for (program, words) in started {
        let is_known = if is_shell(program) {
            words.get(1).is_some_and(|flag| flag == "-c") && of(&started[0].0).starts_shells
        } else {
            is_known(program)
        };
        // A wrapper may have the name of the compiler that it starts.
        let has_namesake = started
            .iter()
            .any(|(other, _)| other != program && plain_name(other) == plain_name(program));
        if !is_known || has_namesake || !kfarm_process::is_elf(program).unwrap_or(false) {
            return Some(program);
        }
    }
    None
}

pub(crate) fn is_source(path: &Path) -> bool {
    let end = path.extension().and_then(|end| end.to_str());
    end.is_some_and(|end| ALL.iter().any(|family| is_among(family.sources, end)))
}

/// Whether a word, or the text of a file, has a flag that asks the CPU itself.
pub fn names_this_cpu(text: &[u8]) -> bool {
    let mut flags = ALL.iter().flat_map(|family| family.cpu_flags);
    text == b"native" || flags.any(|flag| text.contains_str(flag))
}

pub fn compares_times(text: &[u8]) -> bool {
    ALL.iter().any(|family| (family.compares_times)(text))
}

pub fn output_of_draft(path: &Path) -> Option<PathBuf> {
    ALL.iter().find_map(|family| (family.output_of_draft)(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_target_and_its_version() {
        for (path, name) in [
            ("/usr/bin/x86_64-linux-gnu-g++-12", "g++"),
            ("x86_64-conda-linux-gnu-as", "as"),
            ("flang-new-19", "flang-new"),
            ("clang-19.1", "clang"),
            ("/usr/lib/gcc/x86_64-linux-gnu/12/cc1", "cc1"),
            ("site-gcc", "site-gcc"),
        ] {
            assert_eq!(plain_name(Path::new(path)), name);
        }
    }
}
