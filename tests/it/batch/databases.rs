//! Databases as build systems write them, and as they should not be.

use super::{counts, status, write_database};
use crate::sandbox::Sandbox;
use crate::thorough::cases;
use crate::toolchain::tool;
use serde_json::json;

const CMAKE: &str = "CXX=clang++ cmake -B build -DOFFLOAD_FLAGS=\"$BARE_GPU\" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER=kfarm";

#[track_caller]
fn the_build_is_all_hits(sandbox: &Sandbox, database: &str, build: &str) {
    assert_eq!(
        counts(&sandbox.json(&format!("kfarm submit {database} --json"))),
        "compiled=2"
    );
    assert_eq!(sandbox.run("find . -name '*.o' -o -name '*.o.d'"), "");
    sandbox.run(&format!("kfarm stats --reset; {build}"));
    assert_eq!(
        [
            &sandbox.stats()["compiles"],
            &sandbox.stats()["source_hits"]
        ],
        [2, 2]
    );
}

#[test]
fn after_cmakes_database_ninja_and_make_have_only_hits() {
    for generator in cases(["Ninja"], ["Unix Makefiles"]) {
        let sandbox = Sandbox::with("examples/poisson");
        sandbox.write(
            "CMakeLists.txt",
            sandbox.text("CMakeLists.txt") + r#"add_compile_definitions("TEXT=\"$a 'b' #c\"")"#,
        );
        sandbox.run(&format!("{CMAKE} -G '{generator}'"));
        the_build_is_all_hits(&sandbox, "build", "cmake --build build");
    }
}

#[test]
fn so_it_is_with_mesons() {
    let sandbox = Sandbox::with("examples/poisson");
    let project = "project('p', 'cpp')\nflags = get_option('flags').split()\n\
        executable('p', 'main.cpp', 'kernels.cpp', cpp_args: flags, link_args: flags)";
    sandbox.write("meson.build", project);
    sandbox.write("meson_options.txt", "option('flags', type: 'string')");
    sandbox.run(&format!(
        "CXX='kfarm clang++' {} setup build -Dflags=\"$CPU\"",
        tool("meson").display()
    ));
    the_build_is_all_hits(&sandbox, "build", "ninja -C build");
}

#[test]
fn and_with_bears() {
    let sandbox = Sandbox::with("examples/poisson");
    sandbox.write(
        "Makefile",
        "CXXFLAGS = $(CPU) -MMD\nall: main.o kernels.o\n",
    );
    sandbox.run(&format!(
        "CXX=clang++ {} -- make; rm *.o *.d",
        tool("bear").display()
    ));
    the_build_is_all_hits(
        &sandbox,
        "compile_commands.json",
        "make CXX='kfarm clang++'",
    );
    sandbox.run(
        "mv main.d hit.d; rm main.o; KFARM_DIR=other make CXX='kfarm clang++'; cmp main.d hit.d",
    );
}

#[test]
fn written_outputs_are_the_launchers_and_each_variant_has_its_own() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("plain.c", "int x;");
    write_database(
        &sandbox,
        &[
            "clang $GPU -O2 -o new/a.o -c two-kernels.c",
            "gcc -c plain.c",
            "gcc -O2 -c plain.c",
        ],
    );
    assert_eq!(
        counts(&sandbox.json("kfarm submit . --json --write-outputs --arch sm_70,sm_90")),
        "compiled=3 skipped=1"
    );
    assert!(sandbox.path("plain.o").exists() && !sandbox.path("new/a.o").exists());
    for name in ["sm_70", "sm_90"] {
        sandbox.run(&format!(
            "KFARM_DIR=other kfarm clang ${{GPU/sm_80/{name}}} -O2 -c two-kernels.c; cmp two-kernels.o new/a.{name}.o"
        ));
    }
    assert_eq!(
        status(&sandbox)["slowest_kernels"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn each_bad_entry_and_file_is_reported_and_stops_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write("sub/good.c", "int x;");
    sandbox.write("sub/a<&>\u{1b}.c", "#include \"none.h\"");
    let entry = |command: &str| json!({ "directory": "sub", "file": "good.c", "command": command });
    let entries = json!([
        7,
        { "file": "a.c", "command": "clang" },
        { "directory": "sub", "file": "a.c", "arguments": ["clang", 1] },
        entry("clang 'good.c"),
        entry("cd x && clang -c good.c"),
        entry("clang -c good.c"),
        { "directory": "./sub/", "file": "good.c", "arguments": ["clang", "-c", "good.c"] },
        { "directory": "sub", "file": "a<&>\u{1b}.c", "arguments": ["clang", "-fno-caret-diagnostics", "-c", "a<&>\u{1b}.c"] },
        { "directory": "sub", "file": "gone.c", "command": "clang -c gone.c" },
        entry("gcc -c good.c"),
    ]);
    sandbox.write(
        "db.json",
        format!("\u{feff}{entries:#}").replace('\n', "\r\n"),
    );
    let ran =
        sandbox.try_run("kfarm submit db.json -j1 --junit junit.xml 2>&1 | sed -E 's/[0-9a-f]{8}/ID/; s/[0-9.]+ s/T/'");
    assert_eq!(ran.status, 1);
    insta::assert_snapshot!(ran.stdout);
    let read = "import xml.dom.minidom as x; d = x.parse('junit.xml'); \
        print(*(len(d.getElementsByTagName(t)) for t in ('testcase', 'failure', 'skipped')))";
    assert_eq!(
        sandbox.run(&format!("{} -c \"{read}\"", tool("python3").display())),
        "9 7 1\n"
    );
}

#[test]
fn a_database_that_cannot_be_read_starts_no_batch() {
    let sandbox = Sandbox::new().without_cache();
    let long = format!("[{{}}, \"{}\"]", "a".repeat(5 << 20));
    let texts: [&[u8]; 5] = [
        b"[]",
        b"{}",
        b"[{}, {\"file\" 1}]",
        b"\xff\xfe{\0}\0",
        long.as_bytes(),
    ];
    let errors = texts.map(|text| {
        sandbox.write("compile_commands.json", text);
        sandbox
            .try_run("kfarm submit .")
            .stderr
            .replace(sandbox.path("").to_str().unwrap(), "")
    });
    insta::assert_snapshot!(
        errors.concat()
            + &sandbox.try_run("kfarm submit ptx").stderr
            + &sandbox.try_run("kfarm batch wait ..").stderr
    );
    assert!(sandbox.files("cache").is_empty());
}

#[test]
fn a_file_that_the_build_has_yet_to_generate_is_no_failure() {
    for generator in ["Ninja", "Unix Makefiles"] {
        let sandbox = Sandbox::new();
        let project = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_subdirectory(lib)";
        let library = "add_custom_command(OUTPUT made.h made.c COMMAND touch made.h made.c)\n\
            add_library(l a.c made.c made.h)\ntarget_include_directories(l PRIVATE ${CMAKE_CURRENT_BINARY_DIR})";
        for (name, text) in [
            ("CMakeLists.txt", project),
            ("lib/CMakeLists.txt", library),
            ("lib/a.c", "#include <made.h>"),
        ]
        .iter()
        {
            sandbox.write(name, text);
        }
        sandbox.run(&format!(
            "CC=clang cmake -B build -G '{generator}' -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        ));
        let ran = sandbox.try_run("kfarm submit build");
        assert!(
            ran.status == 3
                && ran
                    .stdout
                    .contains("lib/a.c: the build has not generated made.h yet"),
            "{ran:?}"
        );
        assert_eq!(counts(&status(&sandbox)), "not_generated=2");
        assert_eq!(
            counts(&sandbox.json("cmake --build build >&2; kfarm batch retry last --json")),
            "compiled=2"
        );
    }
}

#[test]
fn fifty_thousand_entries_fit_in_little_memory() {
    let sandbox = Sandbox::new();
    let flags = " -I/a".repeat(64);
    let entry = |number| {
        format!(
            r#"{{"directory": "gone", "file": "{number}.c", "command": "clang{flags} -c {number}.c"}}"#
        )
    };
    sandbox.write(
        "compile_commands.json",
        format!("[{}]", (0..50_000).map(entry).collect::<Vec<_>>().join(",")),
    );
    let summary =
        sandbox.json("ulimit -d 100000; kfarm submit . --json 2>/dev/null || test $? = 1");
    assert_eq!(
        (
            counts(&summary),
            summary["failures"].as_array().unwrap().len()
        ),
        ("failed=50000".into(), 50_000)
    );
}

#[test]
fn a_compiler_that_is_not_there_is_a_failure_and_not_a_skip() {
    let sandbox = Sandbox::new();
    write_database(&sandbox, &["/no/cc -c a.c"]);
    let ran = sandbox.try_run("kfarm submit .");
    assert!(
        ran.status == 1 && ran.stdout.contains("cannot find the compiler /no/cc"),
        "{ran:?}"
    );
}

#[test]
fn a_compile_behind_a_wrapper_fills_the_cache_and_is_reported() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    write_database(
        &sandbox,
        &["mpicc.mpich -cc=clang $GPU -O1 -c two-kernels.c"],
    );
    assert_eq!(counts(&sandbox.json("kfarm submit . --json")), "compiled=1");
    assert!(!sandbox.path("two-kernels.o").exists());
    assert_eq!(
        counts(&sandbox.json("kfarm submit . --write-outputs --json")),
        "hit=1"
    );
    assert_eq!(sandbox.kernels("two-kernels.o").len(), 2);
}
