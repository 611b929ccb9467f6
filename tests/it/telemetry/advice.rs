//! Each kind of advice appears where it applies, and is gone once it is followed.
//! `scripts/bench advice` checks the estimates.

use crate::sandbox::Sandbox;

/// Runs a build, and returns the words of its advice of one kind.
fn advice(sandbox: &Sandbox, kind: &str, build: &str) -> Option<String> {
    sandbox.write("build", build);
    sandbox.run("sleep 0.05; kfarm run sh -e build");
    let all = sandbox.json("kfarm advise --json")["advice"].take();
    let found = all
        .as_array()
        .unwrap()
        .iter()
        .find(|advice| advice["kind"] == kind)?;
    assert!(
        sandbox
            .run("kfarm advise")
            .contains(found["title"].as_str().unwrap())
    );
    Some(format!(
        "{}. {}",
        found["title"].as_str().unwrap(),
        found["detail"].as_str().unwrap()
    ))
}

#[track_caller]
fn assert_has(advice: Option<String>, words: &str) {
    assert!(
        advice.as_ref().is_some_and(|text| text.contains(words)),
        "{advice:?}"
    );
}

#[test]
fn a_second_checkout_needs_a_base_folder_and_a_changed_header_is_named() {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        let source = format!("#include \"../config.h\"\n#include <iostream>\nint {name} = N;\n");
        sandbox.write(&format!("one/src/{name}.cpp"), source);
    }
    sandbox.write("one/config.h", "#define N 1\n");
    let build = |checkout| {
        format!("cd {checkout}/src; kfarm clang++ -g -c a.cpp; kfarm clang++ -g -c b.cpp")
    };
    assert_eq!(advice(&sandbox, "base-folder", &build("one")), None);
    sandbox.run("cp -r one two; echo 'base_dir = \".\"' >two/kfarm.toml; cp -r two three");
    assert_has(
        advice(&sandbox, "base-folder", &build("two")),
        "a.cpp and 1 more file had been compiled in",
    );
    assert_eq!(advice(&sandbox, "base-folder", &build("three")), None);

    sandbox.write("one/config.h", "#define N 2\n");
    assert_has(
        advice(&sandbox, "changed-header", &build("one")),
        "/one/config.h. Its change alone made a.cpp and 1 more file miss",
    );
    assert_eq!(advice(&sandbox, "changed-header", &build("one")), None);
}

#[test]
fn a_heavy_header_a_function_and_a_flag_are_each_named() {
    let sandbox = Sandbox::new();
    let source = "#include <regex>
        #pragma omp declare target
        void outside(int *);
        LINKAGE int exported(int x) { outside(&x); return x; }
        #pragma omp end declare target
        template <int N> void f(int *a) {
        #pragma omp target map(a[0:1])
          *a = N;
        }
        template void f<1>(int *);
        template void f<2>(int *);\n";
    sandbox.write("a.cpp", source);
    let compile = "kfarm clang++ $GPU -O2 -c a.cpp";
    assert_has(
        advice(&sandbox, "precompile", &format!("{compile} -DLINKAGE=")),
        "Precompile <regex>",
    );

    // An edit of one kernel would compile only half of this slow module.
    sandbox.write("before-ptxas", "sleep 1");
    let edit = |number: u32, flags: &str| {
        sandbox.write(
            "a.cpp",
            source
                .replace("#include <regex>", "")
                .replace("f<2>", &format!("f<{number}>")),
        );
        format!("KFARM_STRICT=0 {compile} {flags}")
    };
    assert_has(
        advice(&sandbox, "whole-module", &edit(3, "-DLINKAGE=")),
        "can call 'exported(int)'",
    );
    assert_eq!(
        advice(&sandbox, "whole-module", &edit(3, "-DLINKAGE=static")),
        None
    );
    assert_has(
        advice(
            &sandbox,
            "fallback",
            &edit(3, "-DLINKAGE=static -Rpass=none"),
        ),
        "-Rpass",
    );
}

#[test]
fn the_advised_headers_are_the_systems_that_kfarm_headers_names_and_cmake_takes_them() {
    let sandbox = Sandbox::new();
    sandbox.write("src/own.h", "#pragma once\n#include <regex>\n");
    sandbox.write(
        "src/a.cpp",
        "#include \"own.h\"\n#include <random>\nint a;\n",
    );
    let compile = "clang++ $GPU -c src/a.cpp";
    let said = advice(&sandbox, "precompile", &format!("kfarm {compile}")).unwrap();
    let headers = said
        .strip_prefix("Precompile ")
        .unwrap()
        .split_once(". ")
        .unwrap()
        .0;
    crate::batch::write_database(&sandbox, &[compile]);
    assert!(
        sandbox
            .run("kfarm headers .")
            .contains(&format!("PRIVATE {headers})")),
        "{headers}"
    );
    sandbox.write(
        "CMakeLists.txt",
        format!("cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nadd_library(a src/a.cpp)\ntarget_precompile_headers(a PRIVATE {headers})\n"),
    );
    sandbox.run("CXX=clang++ cmake -B out; cmake --build out");
}

#[test]
fn commands_that_are_not_cached_are_named_with_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", "#include <regex>\nconst char *built = __TIME__;\n");
    let said = advice(&sandbox, "uncached", "kfarm g++ -c a.cpp");
    assert_has(
        said.clone(),
        "Let kfarm cache a.cpp. No result is kept, since ",
    );
    assert_has(said, "clock");
    assert_has(
        advice(&sandbox, "uncached", "g++ -c a.cpp"),
        "did not go through kfarm",
    );
    assert_eq!(
        advice(&sandbox, "uncached", "kfarm g++ -D__TIME__=0 -w -c a.cpp"),
        None
    );
}

#[test]
fn a_build_outside_the_base_folder_is_told_so() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a.cpp", "#include <iostream>\nint a;\n");
    let build = |folder| {
        format!(
            "mkdir {folder}; cd {folder}; KFARM_BASE_DIR=$SANDBOX/src kfarm clang++ -g -c ../src/a.cpp"
        )
    };
    advice(&sandbox, "base-folder", &build("one"));
    assert_has(
        advice(&sandbox, "base-folder", &build("two")),
        "/two, which lies outside it",
    );
}

#[test]
fn other_builds_that_hold_the_slots_are_named() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write(
        "before-ptxas",
        "[ -z \"$HOLD\" ] || { echo > $SANDBOX/held; sleep 4; }",
    );
    let build = "export KFARM_SLOTS=2
        env -u KFARM_BUILD_LOG -u TRACEPARENT HOLD=1 KFARM_HISTORY_SIZE=0 kfarm clang $GPU -O1 -c two-kernels.c &
        until [ -e held ]; do sleep 0.05; done; sleep 0.5
        kfarm clang $GPU -O2 -c two-kernels.c -o other.o; wait";
    assert_has(
        advice(&sandbox, "slots", build),
        "others held this machine's slots",
    );
}
