//! Scripts that must print the same with and without kfarm.

mod base_folder;
mod compilers;
mod inputs;
mod machine;
mod outputs;
mod random_changes;
mod wrappers;

use crate::sandbox::Sandbox;
use serde_json::Value;

/// `$L` is the launcher, or nothing. `cc` is the compiler under test. `go NAME ARGS...` compiles,
/// and prints the status and the `MARK_` words of `a.o`.
const PRELUDE: &str = r##"
set +e +o pipefail
cc() { $L $CC "$@"; }
put() { mkdir -p "$(dirname "$1")"; local file=$1; shift; printf '%s\n' "$@" > "$file"; }
script() { local file=$1; shift; put "$file" '#!/bin/sh' "$@"; chmod +x "$file"; }
marks() { grep -aho 'MARK_[A-Za-z0-9_]*' "$@" 2> /dev/null | sort -u | paste -sd,; }
rules() { sed -e ':a;/\\$/{N;s/\\\n//;ba}' "$1" | tr -s ' ' | grep . | paste -sd';'; }
go() { local name=$1; shift; rm -f a.o; cc "$@"; echo "$name $? $(marks a.o)"; }
rm -rf work; mkdir work; cd work
"##;

/// Runs the script without and with kfarm, and returns what both printed, with kfarm's statistics.
#[track_caller]
fn compare(settings: &str, script: &str) -> (String, Value) {
    let sandbox = Sandbox::new();
    let [theirs, ours] = ["", "kfarm"].map(|launcher| {
        sandbox.try_run(&format!(
            "L={launcher}; export {settings}\n{PRELUDE}\n{script}"
        ))
    });
    assert!(!theirs.stdout.is_empty(), "{settings}: {theirs:?}");
    assert_eq!(
        ours.stdout, theirs.stdout,
        "{settings}\n{}\n{}",
        ours.stderr, theirs.stderr
    );
    eprintln!("{}", ours.stderr);
    (ours.stdout, sandbox.stats())
}

fn hits(stats: &Value) -> u64 {
    stats["plain_hits"].as_u64().unwrap() + stats["source_hits"].as_u64().unwrap()
}

/// With clang and with gcc, the script prints `expected` and has that many hits.
#[track_caller]
fn check(script: &str, expected: &str, expected_hits: u64) {
    for compiler in ["clang", "gcc"] {
        check_with(&format!("CC={compiler}"), script, expected, expected_hits);
    }
}

#[track_caller]
fn check_with(settings: &str, script: &str, expected: &str, expected_hits: u64) -> Value {
    let (printed, stats) = compare(settings, script);
    assert_eq!(
        printed.trim_end().replace('\n', "; "),
        expected,
        "{settings}"
    );
    assert_eq!(hits(&stats), expected_hits, "{settings}: {stats}");
    stats
}
