//! `kfarm stats`, `kfarm doctor` and `KFARM_VERBOSE`.

use crate::sandbox::Sandbox;

const HISTORY: &str = "\
    export KFARM_VERBOSE=1 KFARM_STRICT=0
    kfarm clang $GPU -O2 -c two-kernels.c
    sed -i 's/b += 2/b += 3/' two-kernels.c
    kfarm clang $GPU -O2 -c two-kernels.c
    kfarm clang $GPU -O2 -c two-kernels.c -foffload-lto=thin -Qunused-arguments";

#[test]
fn statistics_count_what_happened() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    insta::assert_snapshot!("verbose", sandbox.try_run(HISTORY).stderr);
    assert!(sandbox.stats()["time_saved_seconds"].as_f64().unwrap() > 0.0);
    insta::assert_snapshot!(
        "stats_text",
        sandbox.run("kfarm stats | sed -E 's/[0-9.]+ (s$|MiB|files$)/N \\1/g'")
    );
    insta::assert_snapshot!(
        "stats_json",
        sandbox.run("kfarm stats --json | sed -E 's/((seconds|\"cache_[a-z]*)\": )[0-9.]+/\\1N/'")
    );
    sandbox.run("kfarm stats --reset; kfarm clang $GPU -O2 -c two-kernels.c");
    assert_eq!(
        [&sandbox.stats()["compiles"], &sandbox.stats()["hits"]],
        [1, 2]
    );
}

#[test]
fn damaged_statistics_are_reported_and_do_not_fail_a_build() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("cache/stats-v1.json", "{\"compi");
    let ran = sandbox.try_run("KFARM_DIR=cache kfarm stats");
    assert_eq!(ran.status, 1);
    insta::assert_snapshot!(ran.stderr, @r"
    kfarm: error: cannot read the statistics in cache: EOF while parsing a string at line 1 column 7
    kfarm: hint: `kfarm stats --reset` starts them afresh
    ");
    sandbox.run("kfarm clang $CPU -c two-kernels.c");
    assert_eq!(sandbox.stats()["compiles"], 1);
}

#[test]
fn the_doctor_passes_a_whole_toolchain_and_leaves_no_trace() {
    let sandbox = Sandbox::new();
    let report = sandbox.run("kfarm doctor --cuda-path=$CUDA --offload-arch=sm_90");
    assert!(
        report.lines().count() == 6 && report.lines().all(|line| line.starts_with("ok ")),
        "{report}"
    );
    assert!(report.contains("with --offload-arch=sm_90"));
    assert!(sandbox.files("tmp").is_empty() && sandbox.stats()["compiles"] == 0);
}

#[test]
fn the_doctor_says_how_to_mend_what_is_missing() {
    let sandbox = Sandbox::new();
    let cases = [
        "kfarm doctor clang --cuda-path=/nowhere",
        "kfarm doctor clang --cuda-path=$CUDA --ptxas-path=/nowhere",
        "kfarm doctor clang --cuda-path=$CUDA -nostdinc",
        "kfarm doctor clang --cuda-path=$CUDA -foffload-lto=thin",
        "kfarm doctor gcc -nostdinc",
        "PATH=$(dirname $(command -v kfarm)) kfarm doctor",
        "KFARM_DIR=/proc/kfarm kfarm doctor no-such-clang",
        "KFARM_SLOTS=0 kfarm doctor",
    ];
    let reports = cases.map(|command| {
        let ran = sandbox.try_run(command);
        assert_eq!(ran.status, 1, "{command}");
        let problems = ran.stdout.lines().filter(|line| !line.starts_with("ok "));
        let folder = sandbox.path("tmp/kfarm-").display().to_string();
        let tidy = |line: &str| {
            line.split_once(&folder)
                .map_or(line.to_owned(), |(head, tail)| head.to_owned() + &tail[7..])
        };
        format!(
            "$ {command}\n{}\n",
            problems.map(tidy).collect::<Vec<_>>().join("\n")
        )
    });
    insta::assert_snapshot!(reports.concat());
}
