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
