//! Each script in this folder must print the same with and without kfarm. A new test needs no Rust.
//!
//! A script starts with a comment that says what it shows, and with these lines:
//!
//! - `#: with CC=gcc KFARM_WATCH=ptrace` gives the variables for one test. It may repeat.
//!   `#: thoroughly with` does so for a test that only `scripts/test --thorough` runs.
//! - `#: prints first 0; again 0` gives the script's output, with `; ` between its lines. It may repeat,
//!   and then goes on. Without it, the output is whatever the stock compiler gives.
//! - `#: shows again 0` gives a part of that output.
//! - `#: stats {"file_hits": 1}` gives fields that `kfarm stats --json` must have at the end.
//!
//! With `FARM='gcc gfortran'` among its variables, kfarm has a farm whose agent offers those compilers, and sees none of the
//! script's files. The thorough tests run the scripts of some folders on a farm too, without their statistics, unless a line
//! `#: no farm, since` gives a reason.
//!
//! `prelude.bash` has the functions that a script can use.

#![allow(dead_code, reason = "the other tests use the rest of these modules")]

#[path = "../it/sandbox.rs"]
mod sandbox;
#[path = "../it/toolchain.rs"]
mod toolchain;

use libtest_mimic::{Arguments, Trial};
use sandbox::Sandbox;
use serde_json::{Map, Value};
use std::process::ExitCode;

const ALSO_ON_A_FARM: [&str; 8] = [
    "base",
    "compilers",
    "hits",
    "lookups",
    "machine",
    "outputs",
    "paths",
    "variables",
];
const ALL_COMPILERS: &str = "FARM='gcc gfortran clang flang-new-19 '$NVCC";

const PRELUDE: &str = include_str!("prelude.bash");

fn directives<'a>(script: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("#: {name} ");
    script
        .lines()
        .filter_map(|line| line.strip_prefix(&start))
        .collect()
}

fn check(script: &str, variables: &str) {
    let sandbox = Sandbox::new();
    let mut expected = directives(script, "prints").join("; ");
    let tools = toolchain::repository(".toolchain");
    for launcher in ["", env!("CARGO_BIN_EXE_kfarm")] {
        let ran = sandbox.try_run(&format!(
            "L={launcher} TOOLS={tools:?}\n{PRELUDE}\nexport {variables}\nstart_farm\n{script}"
        ));
        let printed = ran.stdout.trim_end().replace('\n', "; ");
        if launcher.is_empty() && expected.is_empty() {
            expected.clone_from(&printed);
        }
        let shows = |part: &&str| printed.contains(part);
        assert!(
            !printed.is_empty() && directives(script, "shows").iter().all(shows),
            "{ran:?}"
        );
        assert_eq!(
            printed, expected,
            "with the launcher {launcher:?}\n{}",
            ran.stderr
        );
    }
    let stats = sandbox.stats();
    for fields in directives(script, "stats") {
        for (name, value) in serde_json::from_str::<Map<String, Value>>(fields).unwrap() {
            assert_eq!(stats[&name], value, "{name} in {stats}");
        }
    }
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for entry in
        walkdir::WalkDir::new(toolchain::repository("tests/like-stock")).sort_by_file_name()
    {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|end| end != "sh") {
            continue;
        }
        let script = std::fs::read_to_string(&path).unwrap();
        let [group, name] =
            [path.parent().unwrap(), &path].map(|path| path.file_stem().unwrap().display());
        let mut settings = directives(&script, "with");
        let is_thorough = std::env::var_os("KFARM_TEST_THOROUGH").is_some();
        if is_thorough {
            settings.extend(directives(&script, "thoroughly with"));
        }
        if settings.is_empty() {
            settings.push("CC=gcc");
        }
        let mut cases = Vec::from_iter(
            settings
                .iter()
                .map(|variables| (script.clone(), variables.to_string())),
        );
        if is_thorough
            && directives(&script, "no farm,").is_empty()
            && ALSO_ON_A_FARM.contains(&&*group.to_string())
        {
            cases.extend(settings.iter().map(|variables| {
                (
                    script.replace("#: stats", "#"),
                    format!("{variables} {ALL_COMPILERS}"),
                )
            }));
        }
        for (script, variables) in cases {
            trials.push(Trial::test(
                format!("{group}::{name} ({variables})"),
                move || {
                    check(&script, &variables);
                    Ok(())
                },
            ));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
