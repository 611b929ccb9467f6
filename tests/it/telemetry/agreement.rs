//! The statistics, the verbose line, `kfarm explain` and the trace tell one story.

use super::{column, last_build};
use crate::farm::servers::Process;
use crate::sandbox::Sandbox;
use rustix::process::Signal;
use serde_json::json;

#[test]
fn a_failed_compile_of_any_kind_is_a_miss_everywhere() {
    let sandbox = Sandbox::new();
    sandbox.write("good.c", "int x;\n");
    sandbox.write("bad.c", "int x = ;\n");
    let build = "for file in good good bad; do for cc in gcc clang \"clang $BARE_GPU\"; do kfarm $cc -c $file.c; done; done";
    sandbox.write("build", build);
    let said = sandbox
        .try_run("sleep 0.05; env -u USER kfarm run sh build")
        .stderr;
    let (stats, summary) = (sandbox.stats(), last_build(&sandbox)["summary"].take());
    assert_eq!(
        [
            &stats["file_hits"],
            &stats["file_misses"],
            &summary["hits"],
            &summary["misses"]
        ],
        [3, 6, 3, 6]
    );
    assert!(said.contains("3 of 9 files"), "{said}");
    assert_eq!(summary["user"], sandbox.run("id -un").trim());
}

#[test]
fn explain_names_the_typed_flag_the_variable_and_the_other_checkouts_path() {
    let sandbox = Sandbox::new();
    sandbox.write("one/a.c", "int x;\n");
    sandbox.run("cp -r one two; cp $(which gcc) one/odd-cc");
    let explain = |script: &str| {
        sandbox.run(&format!(
            "sleep 0.05; cd one; {script}; kfarm explain a.o | grep -v reused"
        ))
    };
    assert_eq!(
        explain("for cpu in nehalem skylake; do kfarm clang -march=$cpu -c a.c; done"),
        "a.o: the last compile missed\n  the flag `-march=nehalem` is gone\n  the flag `-march=skylake` is new\n"
    );
    let said = explain("kfarm clang -I$PWD -c a.c; cd ../two; kfarm clang -I$PWD -c a.c");
    assert!(
        said.contains("/one/a.o, but:\n") && said.contains("/two` is new\n"),
        "{said}"
    );
    // A program that starts no known compiler may read any variable.
    sandbox.write("odd.c", "#include <stdio.h>\nint main(void) { return fputs(\"o\", fopen(\"a.o\", \"w\")) < 0 || !fopen(\"a.c\", \"r\"); }\n");
    let said = explain(
        "gcc ../odd.c -o odd-cc; sleep 0.05; for n in 1 2; do SITE_MODULE=$n kfarm ./odd-cc -c a.c -o a.o; done",
    );
    assert!(
        said.contains("  the variable SITE_MODULE changed\n"),
        "{said}"
    );
}

#[test]
fn the_files_that_ran_at_ctrl_c_are_in_the_trace() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write(
        "before-ptxas",
        "sleep 1; echo >$SANDBOX/held; exec sleep 30",
    );
    let mut build = Process::start(
        &sandbox,
        "exec setsid kfarm run sh -c 'trap \"exit 2\" INT; kfarm clang $GPU -O1 -c two-kernels.c'",
    );
    sandbox.wait_for("held");
    build.signal_group(Signal::INT);
    build.wait();
    let ended = last_build(&sandbox);
    let file = &ended["files"][0];
    assert_eq!(
        [&file["file"], &file["error"]],
        ["two-kernels.c", "cancelled"]
    );
    assert_eq!(
        (&ended["summary"]["failures"], &ended["path"][0]["name"]),
        (&json!(0), &json!("piece")),
        "{}",
        ended["path"]
    );
}

#[test]
fn a_build_that_outgrows_the_history_is_still_one_and_has_its_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.c", "int x = ;\n");
    // Each command's output is part of its trace.
    let build = "echo 'int a;' > a.c; long=$(printf './%.0s' $(seq 2000))
        for n in $(seq 140); do kfarm gcc -c a.c -o ${long}a.o; done; kfarm gcc -c bad.c";
    sandbox.write("build", build);
    sandbox.try_run("KFARM_HISTORY_SIZE=1MiB kfarm run sh build");
    assert_eq!(
        sandbox
            .json("kfarm trace list --json")
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let files = last_build(&sandbox)["files"].take();
    let texts = column(&files, "diagnostics");
    assert!(
        texts.len() < 141
            && texts
                .last()
                .unwrap()
                .as_str()
                .unwrap()
                .contains("bad.c:1:9: error"),
        "{}",
        texts.len()
    );
}

#[test]
fn a_comparison_finds_a_kernel_that_the_last_build_did_not_compile() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.c",
        "void f(double *a) {\n#pragma omp target map(a[0:99])\n*a = 1;\n}\n",
    );
    let build = |source| format!("kfarm run kfarm clang $BARE_GPU -O2 -c {source}");
    sandbox.run(&format!(
        "{}; echo 'int m;' > main.c; {}",
        build("k.c"),
        build("main.c")
    ));
    sandbox.run(&format!(
        "sed -i 's|= 1|= a[1] / a[2] + a[3] / a[4] + a[5] / a[6]|' k.c; {}",
        build("k.c")
    ));
    let text = sandbox.run("kfarm trace compare");
    assert!(text.contains("k.c:2 f on sm_80: registers "), "{text}");
}
