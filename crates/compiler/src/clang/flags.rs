//! The flags of a `clang -cc1` job: which stage needs each, which files they name, and which may travel to an
//! agent.

use crate::flags::{Argument, Meaning, Reader, Stage, starts_with_any};
use crate::recipe::UnknownFlag;
use kfarm_target::is_plain_word;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// A `-f`, `-m` or `-g` word without a value is a backend flag, unless it holds one of these. They mark the
/// switches that write more files, read more files, or print reports.
const RISKY_SWITCH_PARTS: &str = "dump report time-trace debug-pass coverage profil module lto thin fixit \
    syntax-only xray embed stack-usage split-dwarf plugin stats memprof pseudo-probe -jit -hip -cuda-is-device sycl \
    postopt";

/// A value of `-mllvm` is a backend flag, unless it holds one of these.
const RISKY_LLVM_PARTS: &str = "file path dir print dump debug stats time remark load plugin output list \
    prof log trace view dot- help version model summary replay import export bisect sample config seed";

/// Which module a backend compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}

fn is_free_of(parts: &str, word: &str) -> bool {
    !parts.split_whitespace().any(|part| word.contains(part))
}

fn is_harmless_switch(word: &str) -> bool {
    starts_with_any(word, "-f -m -g")
        && !word.contains('=')
        && (word.starts_with("-fno-") || is_free_of(RISKY_SWITCH_PARTS, word))
}

/// Whether an option for LLVM itself neither names a file nor asks for a report.
pub(crate) fn is_harmless_llvm_option(option: &str) -> bool {
    is_free_of(RISKY_LLVM_PARTS, option)
        || option
            .trim_start_matches('-')
            .starts_with("amdhsa-code-object-version=")
}

fn unknown(flag: &Argument) -> UnknownFlag {
    UnknownFlag(flag.words.join(" ".as_ref()).to_string_lossy().into_owned())
}

/// Cuts `words`, which hold no input file, into flags that each have a stage.
pub(crate) fn sort<W: AsRef<OsStr>>(words: &[W], side: Side) -> Result<Vec<Argument>, UnknownFlag> {
    let mut flags = Reader::Cc1.read(words);
    for flag in &mut flags {
        let words = Vec::from_iter(flag.words.iter().map(|word| word.to_string_lossy()));
        if flag.stage == Stage::Other && is_harmless_switch(&words[0]) {
            flag.stage = Stage::Backend;
        } else if side == Side::Device && flag.name == "-stack-usage-file" {
            // The driver gives this flag to every job, but the host's last job overwrites the file.
            flag.stage = Stage::Action;
        }
        let is_allowed = match flag.stage {
            Stage::Other => false,
            _ if flag.takes_next && words.len() == 1 => false,
            Stage::HostBackend | Stage::InPlace if side == Side::Device => false,
            Stage::Backend | Stage::HostBackend => {
                words.iter().all(|word| is_plain_word(word))
                    && !words[0].contains("list=")
                    && (flag.name != "-mllvm" || is_harmless_llvm_option(&words[1]))
            }
            _ => true,
        };
        if !is_allowed {
            return Err(unknown(flag));
        }
    }
    Ok(flags)
}

fn check(
    flags: &[String],
    side: Side,
    is_allowed: impl Fn(&Argument) -> bool,
) -> Result<(), UnknownFlag> {
    // cc1 expands a response file even where it expects a value.
    let expands = |flag: &Argument| flag.words.iter().any(|word| starts_with_any(word, "@"));
    match sort(flags, side)?
        .iter()
        .find(|flag| expands(flag) || !is_allowed(flag))
    {
        Some(flag) => Err(unknown(flag)),
        None => Ok(()),
    }
}

/// Whether a frontend with these flags loads no code and writes no file.
pub fn are_harmless(flags: &[String]) -> bool {
    check(flags, Side::Host, |flag| {
        !matches!(flag.stage, Stage::Action | Stage::Depfile)
    })
    .is_ok()
}

/// Accepts only what a launcher would send as a frontend's flags.
pub fn check_frontend(flags: &[String], side: Side) -> Result<(), UnknownFlag> {
    check(flags, side, |flag| {
        !matches!(flag.stage, Stage::Action | Stage::Depfile | Stage::InPlace)
            && !flag.is(Meaning::StaysHere)
    })
}

/// Accepts only what a launcher would send as a backend's flags.
pub fn check_backend(flags: &[String], side: Side) -> Result<(), UnknownFlag> {
    check(flags, side, |flag| {
        matches!(flag.stage, Stage::Backend | Stage::HostBackend)
    })
}

/// The first of a host backend's flags that may act on the module as a whole, as instrumentation does.
pub fn first_module_wide(flags: &[String]) -> Option<UnknownFlag> {
    let is_local = |flag: &Argument| {
        flag.is(Meaning::Local) || flag.stage == Stage::Backend && flag.name != "-mllvm"
    };
    Reader::Cc1
        .read(flags)
        .iter()
        .find(|flag| !is_local(flag))
        .map(unknown)
}

/// The folders of `-iquote`, and those of `-I`, each in order.
pub fn project_folders(pass: &[OsString]) -> [Vec<PathBuf>; 2] {
    let flags = Reader::Cc1.read(pass);
    ["-iquote", "-I"].map(|name| {
        flags
            .iter()
            .filter(|flag| flag.name == name)
            .map(|flag| flag.value().to_owned())
            .collect()
    })
}

/// The files and folders that the flags of a source's passes name.
#[derive(Debug)]
pub struct Inputs {
    /// Where headers are looked for.
    pub folders: BTreeSet<PathBuf>,
    /// Clang's own folder.
    pub resources: BTreeSet<PathBuf>,
    pub data: BTreeSet<PathBuf>,
    pub forced: BTreeSet<PathBuf>,
}

impl Inputs {
    pub fn of(passes: &[Vec<OsString>]) -> Self {
        let flags = Vec::from_iter(passes.iter().flat_map(|flags| Reader::Cc1.read(flags)));
        let paths = |meaning| {
            flags
                .iter()
                .filter(move |flag| flag.is(meaning))
                .map(|flag| flag.value().to_owned())
        };
        Self {
            folders: paths(Meaning::Folder)
                .chain(paths(Meaning::SystemFolder))
                .collect(),
            resources: paths(Meaning::Resources).collect(),
            data: paths(Meaning::Data).collect(),
            forced: paths(Meaning::Forced).collect(),
        }
    }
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
    fn a_frontend_gets_no_plugin_output_or_response_file() {
        let check = |flags: &str| {
            check_frontend(
                &Vec::from_iter(flags.split(' ').map(str::to_owned)),
                Side::Host,
            )
        };
        assert_eq!(
            check("-I a -D X=/no -I/b -O2 -internal-isystem c -include d.h"),
            Ok(())
        );
        let refused = "-load x.so;-o x;-ox;-dependency-file x;-D @more;-ivfsoverlay x;-include-pch x;-fsanitize-coverage-allowlist=x;-fprofile-list=x";
        for flags in refused.split(';') {
            assert!(check(flags).is_err(), "{flags}");
        }
    }
}
