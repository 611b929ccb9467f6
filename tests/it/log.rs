//! `KFARM_LOG` and `KFARM_LOG_FILE`.

use crate::sandbox::Sandbox;
use std::collections::BTreeSet;

const COMPILE: &str = "kfarm clang $BARE_GPU -O2 -c two-kernels.c";

/// The debug log of a script.
fn log_of(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run(&format!(
        "rm -f log; export KFARM_LOG=debug KFARM_LOG_FILE=log; {script}"
    ));
    sandbox.text("log")
}

#[track_caller]
fn assert_in_order(log: &str, phrases: &[&str]) {
    let mut rest = log;
    for phrase in phrases {
        let Some((_, after)) = rest.split_once(phrase) else {
            panic!("`{phrase}` is missing, or out of order, in:\n{log}");
        };
        rest = after;
    }
}

#[test]
fn it_tells_why_a_compile_missed_hit_or_fell_back() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    assert_in_order(
        &log_of(&sandbox, COMPILE),
        &[
            "the plan is to compile two-kernels.c with offload code",
            "the source's look-up misses",
            "running the host frontend: ",
            "running the device frontend: ",
            "the module has 2 pieces",
            "cache miss for the piece",
            "running ptxas: ",
            "writing two-kernels.o",
        ],
    );

    let hit = log_of(&sandbox, COMPILE);
    assert_in_order(
        &hit,
        &[
            "the plan's look-up has a hit",
            "the source's look-up has a hit",
        ],
    );
    assert!(!hit.contains("running"), "{hit}");

    assert_in_order(
        &log_of(
            &sandbox,
            &format!("sed -i 's/b += 2/b += 3/' two-kernels.c; {COMPILE}"),
        ),
        &[
            "cache hit for the piece",
            "the compile was needed: ",
            "two-kernels.c",
            "reused 1 of 2 kernels",
        ],
    );
    assert_in_order(
        &log_of(
            &sandbox,
            &format!("KFARM_STRICT=0 {COMPILE} -foffload-lto=thin"),
        ),
        &["fell back: ", "[lto]", "running the compiler: clang "],
    );
    assert_in_order(
        &log_of(&sandbox, "kfarm true"),
        &["running the command unchanged, since it is neither a compile nor a link"],
    );
}

#[test]
fn a_logged_command_can_be_pasted_into_a_shell() {
    let sandbox = Sandbox::new();
    sandbox.write("it's a.c", "char text[] = TEXT;\n");
    let log = log_of(
        &sandbox,
        r#"kfarm clang -E '-DTEXT="a $b"' "it's a.c" > direct.i"#,
    );
    let (_, rest) = log.split_once("the command is ").unwrap();
    assert_eq!(
        sandbox.run(rest.lines().next().unwrap()),
        sandbox.text("direct.i")
    );
}

#[test]
fn an_error_that_fails_no_build_is_logged() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("cache/v1/manifests", "a file where a folder belongs");
    let log = log_of(&sandbox, "kfarm clang -c two-kernels.c");
    assert!(
        log.lines()
            .any(|line| line.contains("Not a directory") && line.contains("manifests")),
        "{log}"
    );
}

#[test]
fn launchers_share_one_file_line_by_line() {
    let sandbox = Sandbox::new();
    sandbox.write("two\nlines.c", "int a = N;\n");
    let log = log_of(
        &sandbox,
        "for n in $(seq 12); do kfarm clang -DN=$n -c two*lines.c -o $n.o & done; wait",
    );
    let mut ended = BTreeSet::new();
    for line in log.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        assert!(
            words[0].ends_with('Z') && matches!(words[1], "DEBUG" | "INFO"),
            "{line}"
        );
        assert!(
            words[2].starts_with("process{id=") && line.matches("process{id=").count() == 1,
            "{line}"
        );
        if line.ends_with("exiting with status 0") {
            ended.insert(words[2]);
        }
    }
    assert_eq!(ended.len(), 12);
}

#[test]
fn the_filter_chooses_the_lines_and_there_are_none_without_one() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int a = N;\n");
    assert_eq!(sandbox.try_run("kfarm clang -DN=1 -c a.c").stderr, "");
    let tools = sandbox
        .try_run("KFARM_LOG=kfarm_process=debug kfarm clang -DN=2 -c a.c")
        .stderr;
    assert!(tools.contains("running the compiler driver"), "{tools}");
    assert!(
        tools.lines().all(|line| line.contains(" kfarm_process::")),
        "{tools}"
    );
}

#[test]
fn a_bad_filter_or_file_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int a;\n");
    let filter = sandbox.try_run("KFARM_LOG=debgu kfarm clang -c a.c");
    let file = sandbox.try_run("KFARM_LOG=debug KFARM_LOG_FILE=no/log kfarm clang -c a.c; ls a.o");
    assert_eq!([filter.status, file.status], [2, 0]);
    insta::assert_snapshot!(
        (filter.stderr + &file.stderr).replace(sandbox.path("").to_str().unwrap(), "")
    );
}
