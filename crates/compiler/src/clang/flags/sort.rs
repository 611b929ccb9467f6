//! Sorts the words of a `clang -cc1` job by the stage that needs them.

use super::stage::{Side, Stage};
use super::table;
use crate::recipe::UnknownFlag;
use kfarm_target::is_plain_word;
use std::ffi::OsStr;

fn look_up(table: &[(Stage, &str)], matches: impl Fn(&str) -> bool) -> Option<Stage> {
    table
        .iter()
        .find(|(_, names)| names.split_whitespace().any(&matches))
        .map(|(stage, _)| *stage)
}

fn is_free_of(parts: &str, word: &str) -> bool {
    !parts.split_whitespace().any(|part| word.contains(part))
}

/// The stage of the flag that starts with `word`, and how many words it has.
fn identify_listed(word: &str) -> Option<(Stage, usize)> {
    if let Some(stage) = look_up(table::SEPARATE, |name| name == word) {
        return Some((stage, 2));
    }
    if let Some(stage) = look_up(table::SWITCHES, |name| name == word) {
        return Some((stage, 1));
    }
    look_up(table::JOINED, |name| word.starts_with(name)).map(|stage| (stage, 1))
}

/// As `identify_listed`, for any switch too.
fn identify(word: &str) -> Option<(Stage, usize)> {
    if let Some(listed) = identify_listed(word) {
        return Some(listed);
    }

    let is_switch = ["-f", "-m", "-g"]
        .iter()
        .any(|start| word.starts_with(start))
        && !word.contains('=');
    let is_harmless = word.starts_with("-fno-") || is_free_of(table::RISKY_SWITCH_PARTS, word);
    if is_switch && is_harmless {
        Some((Stage::Backend, 1))
    } else {
        None
    }
}

/// Whether an option for LLVM itself neither names a file nor asks for a report.
pub(crate) fn is_harmless_llvm_option(option: &str) -> bool {
    is_free_of(table::RISKY_LLVM_PARTS, option)
}

fn text(word: &impl AsRef<OsStr>) -> String {
    word.as_ref().to_string_lossy().into_owned()
}

/// Cuts `words`, which hold no input file, into flags.
pub(crate) fn sort<W: AsRef<OsStr>>(
    mut words: &[W],
    side: Side,
) -> Result<Vec<(Stage, &[W])>, UnknownFlag> {
    let mut flags = Vec::new();
    while let Some(first) = words.first().map(text) {
        let known = identify(&first)
            .and_then(|(stage, length)| Some((stage, words.split_at_checked(length)?)));
        let (stage, (flag, rest)) = known.ok_or_else(|| UnknownFlag(first.clone()))?;
        let spelled: Vec<String> = flag.iter().map(text).collect();
        // The driver gives this flag to every job, but the host's last job overwrites the file.
        if side == Side::Device && first == "-stack-usage-file" {
            flags.push((Stage::Action, flag));
            words = rest;
            continue;
        }
        let allowed = match stage {
            Stage::HostBackend | Stage::InPlace if side == Side::Device => false,
            Stage::Backend | Stage::HostBackend => {
                spelled.iter().all(|word| is_plain_word(word))
                    && !first.contains("list=")
                    && (first != "-mllvm" || is_harmless_llvm_option(&spelled[1]))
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
    let Ok(sorted) = sort(flags, Side::Host) else {
        return false;
    };
    sorted.iter().all(|(stage, flag)| {
        !matches!(stage, Stage::Action | Stage::Depfile)
            && !flag.iter().any(|word| word.starts_with('@'))
    })
}

/// The first of a host backend's flags that may act on the module as a whole, as instrumentation does.
pub fn first_module_wide(flags: &[String]) -> Option<&String> {
    let is_local = |word: &str| match identify_listed(word) {
        Some((stage, _)) => stage == Stage::Backend && word != "-mllvm",
        None => table::LOCAL_SWITCHES
            .split(' ')
            .any(|start| word.starts_with(start)),
    };
    match sort(flags, Side::Host) {
        Ok(sorted) => sorted
            .into_iter()
            .map(|(_, flag)| &flag[0])
            .find(|word| !is_local(word)),
        Err(_) => flags.first(),
    }
}

/// Accepts only what a launcher would send as a backend's flags.
pub fn check_backend(flags: &[String], side: Side) -> Result<(), UnknownFlag> {
    for (stage, flag) in sort(flags, side)? {
        if !matches!(stage, Stage::Backend | Stage::HostBackend) {
            return Err(UnknownFlag(flag.join(" ")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(flags: &str, side: Side) -> Result<(), UnknownFlag> {
        check_backend(
            &flags.split(' ').map(str::to_owned).collect::<Vec<_>>(),
            side,
        )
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
            let names: Vec<&str> = table
                .iter()
                .flat_map(|(_, names)| names.split_whitespace())
                .collect();
            assert_eq!(
                names
                    .iter()
                    .collect::<std::collections::BTreeSet<_>>()
                    .len(),
                names.len()
            );
        }
    }
}
