//! Sorts the words of a `clang -cc1` job by the stage that needs them.

mod frontend;
pub(crate) mod inputs;
mod table;

pub use frontend::check_frontend;
pub use inputs::Inputs;

use std::ffi::OsStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Says what to do, from what and to where. kfarm writes its own.
    Action,
    /// A bitcode library for the device backend.
    Library,
    Depfile,
    /// All of its effect is in the IR.
    Frontend,
    /// Goes to both frontend and backend, and is part of the cache key.
    Backend,
    /// Likewise, but does not survive the renaming of a device module.
    HostBackend,
    /// Goes to the host's frontend and backend and names a file, so that both must run in the working folder.
    InPlace,
}

/// Which module a backend compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}

/// Holds the flag.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("kfarm does not handle the flag `{0}`")]
pub struct UnknownFlag(pub String);

fn look_up(table: &[(Stage, &str)], matches: impl Fn(&str) -> bool) -> Option<Stage> {
    table.iter().find(|(_, names)| names.split_whitespace().any(&matches)).map(|(stage, _)| *stage)
}

fn is_free_of(parts: &str, word: &str) -> bool {
    !parts.split_whitespace().any(|part| word.contains(part))
}

/// Letters, digits and a little punctuation: no path, and no response file.
pub(crate) fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=+.,:!#".contains(&byte))
}

/// The stage of the flag that starts with `word`, and how many words it has.
fn identify(word: &str) -> Option<(Stage, usize)> {
    let is_switch = ["-f", "-m", "-g"].iter().any(|start| word.starts_with(start)) && !word.contains('=');
    let harmless = word.starts_with("-fno-") || is_free_of(table::RISKY_SWITCH_PARTS, word);
    (look_up(table::SEPARATE, |name| name == word).map(|stage| (stage, 2)))
        .or_else(|| look_up(table::SWITCHES, |name| name == word).map(|stage| (stage, 1)))
        .or_else(|| look_up(table::JOINED, |name| word.starts_with(name)).map(|stage| (stage, 1)))
        .or((is_switch && harmless).then_some((Stage::Backend, 1)))
}

/// Cuts `words`, which hold no input file, into flags.
pub(crate) fn sort<W: AsRef<OsStr>>(mut words: &[W], side: Side) -> Result<Vec<(Stage, &[W])>, UnknownFlag> {
    let text = |word: &W| word.as_ref().to_string_lossy().into_owned();
    let mut flags = Vec::new();
    while let Some(first) = words.first().map(text) {
        let known = identify(&first).and_then(|(stage, length)| Some((stage, words.split_at_checked(length)?)));
        let (stage, (flag, rest)) = known.ok_or_else(|| UnknownFlag(first.clone()))?;
        let spelled: Vec<String> = flag.iter().map(text).collect();
        let allowed = match stage {
            Stage::HostBackend | Stage::InPlace if side == Side::Device => false,
            Stage::Backend | Stage::HostBackend => {
                spelled.iter().all(|word| is_plain(word))
                    && !first.contains("list=")
                    && (first != "-mllvm" || is_free_of(table::RISKY_LLVM_PARTS, &spelled[1]))
            }
            _ => true,
        };
        if !allowed {
            return Err(UnknownFlag(spelled.join(" ")));
        }
        flags.push((stage, flag));
        words = rest;
    }
    Ok(flags)
}

/// Whether a frontend with these flags loads no code and writes no file.
pub fn are_harmless(flags: &[String]) -> bool {
    let is_harmless = |(stage, flag): &(Stage, &[String])| {
        !matches!(stage, Stage::Action | Stage::Depfile) && !flag.iter().any(|word| word.starts_with('@'))
    };
    sort(flags, Side::Host).is_ok_and(|sorted| sorted.iter().all(is_harmless))
}

/// Accepts only what a launcher would send as a backend's flags.
pub fn check_backend(flags: &[String], side: Side) -> Result<(), UnknownFlag> {
    let is_foreign = |(stage, _): &(Stage, _)| !matches!(stage, Stage::Backend | Stage::HostBackend);
    sort(flags, side)?.into_iter().find(is_foreign).map_or(Ok(()), |(_, flag)| Err(UnknownFlag(flag.join(" "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(flags: &str, side: Side) -> Result<(), UnknownFlag> {
        check_backend(&flags.split(' ').map(str::to_owned).collect::<Vec<_>>(), side)
    }

    #[test]
    fn flags_that_change_code_reach_the_backend() {
        let flags = "-O3 -ffast-math -ffp-contract=fast -target-feature +ptx84 -mllvm -inline-threshold=500 -Werror";
        assert_eq!(check(flags, Side::Device), Ok(()));
    }

    #[test]
    fn flags_that_name_files_or_load_code_do_not() {
        let refused = [
            "-load",
            "-fpass-plugin=x.so",
            "-fprofile-instrument-use-path=p",
            "-mllvm -info-output-file=x",
            "-mllvm @more",
            "-mlink-builtin-bitcode x.bc",
            "-include x.h",
            "-o x",
            "-ftime-report",
            "-fsanitize-new-list=x",
            "-std=../x",
            "-target-cpu",
            "x.c",
        ];
        for flags in refused {
            assert_eq!(check(flags, Side::Host), Err(UnknownFlag(flags.to_owned())));
        }
    }

    #[test]
    fn instrumentation_is_for_the_host_alone() {
        assert_eq!(check("-fsanitize=address", Side::Host), Ok(()));
        assert!(check("-fsanitize=address", Side::Device).is_err());
    }

    #[test]
    fn no_flag_is_listed_twice() {
        for table in [table::SWITCHES, table::SEPARATE, table::JOINED] {
            let names: Vec<&str> = table.iter().flat_map(|(_, names)| names.split_whitespace()).collect();
            assert_eq!(names.iter().collect::<std::collections::BTreeSet<_>>().len(), names.len());
        }
    }
}
