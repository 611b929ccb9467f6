//! CMake's precompiled headers work with offload flags, and `kfarm headers` names good ones.

use crate::sandbox::Sandbox;
use serde_json::json;

const HEADER: &str = r##"#pragma once
#include <stdio.h>
struct Greeting { Greeting(const char *text) { puts(text); } };
static Greeting first("first");
#ifdef __NVPTX__
#define PASS 1
#else
#define PASS 2
#endif
template <typename T> T on_device(T x) {
#pragma omp target map(x)
  x *= 10 + PASS;
  return x;
}
inline int through_header() { return on_device(1); }
"##;

const MAIN: &str = "static Greeting second(\"second\");\nint main() { printf(\"%d %d\\n\", through_header(), PASS); }\n";

/// The commands that CMake writes, with the log in `log`.
const COMMANDS: &str = r##"
    flags="$BARE_GPU -O1 -Winvalid-pch -Xclang -include -Xclang h.h"
    precompile() { echo '/* generated */' > h.cxx; kfarm clang++ $flags -fpch-instantiate-templates -Xclang -emit-pch -x c++-header -o h.pch -c h.cxx; }
    compile() { KFARM_LOG=debug kfarm clang++ $flags -Xclang -include-pch -Xclang h.pch "$@" -c a.cpp 2> log; }
    marks() { grep -ao 'MARK_[a-z]*' a.o | sort -u; grep -c 'using a precompiled header$' log || true; }
"##;

fn run(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run(&format!("{COMMANDS}\n{script}"))
}

#[test]
fn cmake_builds_the_program_that_including_the_header_gives() {
    let sandbox = Sandbox::new();
    sandbox.write("h.h", HEADER);
    sandbox.write("main.cpp", MAIN);
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nadd_executable(app main.cpp)\n\
        separate_arguments(flags UNIX_COMMAND \"$ENV{SIM} -O1\")\ntarget_compile_options(app PRIVATE ${flags})\n\
        target_link_options(app PRIVATE ${flags})\ntarget_precompile_headers(app PRIVATE h.h)\n");
    sandbox.run("CXX=clang++ cmake -B build -DCMAKE_CXX_COMPILER_LAUNCHER=kfarm -DCMAKE_CXX_LINKER_LAUNCHER=kfarm");
    let build = "KFARM_LOG=debug cmake --build build > log 2>&1; simulate build/app; grep -c 'using a precompiled header$' log; ! grep 'again, without' log";
    assert_eq!(sandbox.run(build), "first\nsecond\n11 2\n1\n");
    assert_eq!(
        sandbox.run(&format!("sed -i s/10/20/ h.h; {build}")),
        "first\nsecond\n21 2\n1\n"
    );
    sandbox.run("cmake --build build --target clean; cmake --build build");
    assert_eq!(sandbox.stats()["source_hits"], 1);
}

/// The header includes `v.h`, which defines the source's mark, from the second of two folders.
fn run_with_two_folders(script: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("h.h", "#include <v.h>\n");
    sandbox.write("a.cpp", "char mark[] = V;\n");
    sandbox.write("second/v.h", "#define V \"MARK_one\"\n");
    run(
        &sandbox,
        &format!("mkdir first; flags+=' -Ifirst -Isecond'\n{script}"),
    )
}

#[test]
fn a_header_that_has_changed_since_is_precompiled_again() {
    let script = r##"
        precompile; compile; marks
        compile -DOTHER; marks
        cp -p second/v.h old; sed -i s/one/two/ second/v.h; touch -r old second/v.h; compile; marks
        precompile; compile -g; compile -MD; echo '#define V "MARK_hidden"' > first/v.h; compile; marks"##;
    assert_eq!(
        run_with_two_folders(script),
        "MARK_one\n1\nMARK_one\n1\nMARK_two\n1\nMARK_hidden\n1\n"
    );
}

#[test]
fn a_relative_header_is_in_the_depfile_once() {
    let script = "precompile; compile -MD -MF listed; grep -o '[^ ]*/v[.]h' listed";
    assert_eq!(run_with_two_folders(script), "second/v.h\n");
}

#[test]
fn a_header_that_hides_one_in_the_precompiled_text_is_no_hit() {
    let script = r##"
        precompile; compile; echo '#define V "MARK_hidden"' > first/v.h; compile; marks"##;
    assert_eq!(run_with_two_folders(script), "MARK_hidden\n1\n");
}

#[test]
fn a_header_whose_effect_would_be_lost_is_not_precompiled() {
    for (header, cause) in [
        (
            "#pragma GCC visibility push(hidden)",
            "may still be in force",
        ),
        (
            "#pragma clang section data=\"own\"",
            "may still be in force",
        ),
        (
            "#pragma omp requires unified_shared_memory",
            "may still be in force",
        ),
        (
            "#pragma omp assumes no_parallelism",
            "may still be in force",
        ),
        (
            "int f(); extern \"C\" { int late = f(); int early = f(); }",
            "in another order",
        ),
        ("#pragma redefine_extname f g", "h.h uses redefine_extname"),
        ("#pragma push_macro(\"V\")", "h.h leaves a macro pushed"),
        (
            "#define NOW __TIME__\nstatic char now[] = NOW;",
            "read the clock",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("h.h", format!("{header}\n"));
        sandbox.write("a.cpp", "char mark[] = \"MARK_a\";\n");
        let printed = run(&sandbox, "precompile 2>&1; compile; marks");
        assert!(
            printed.contains(cause) && printed.ends_with("MARK_a\n0\n"),
            "{header}: {printed}"
        );
    }
}

#[test]
fn an_error_in_the_headers_device_code_is_stocks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "h.h",
        "inline double wide(double x) { long double y = x; return y * y; }\n",
    );
    sandbox.write(
        "a.cpp",
        "void f(double x) {\n#pragma omp target map(x)\nx = wide(x);\n}\n",
    );
    let printed = run(
        &sandbox,
        "precompile; compile || grep -E '^[./]*h.h.*error' log",
    );
    assert_eq!(
        printed,
        run(
            &sandbox,
            "clang++ $flags -c a.cpp 2> log || grep -E '^[./]*h.h.*error' log"
        )
    );
}

#[test]
fn the_headers_that_many_sources_share_are_named() {
    let sandbox = Sandbox::new();
    let long = |name: &str, lines| format!("extern int {name};\n").repeat(lines);
    sandbox.write("system/big.h", long("big", 600));
    sandbox.write("system/once.h", long("one", 200));
    sandbox.write("own.h", long("own", 300) + "#include <big.h>\n");
    sandbox.write("a.c", "#include \"own.h\"\n#include <once.h>\n");
    sandbox.write("b.c", "#include \"own.h\"\n");
    sandbox.write("broken.c", "#include <lost.h>\n");
    let entries = ["a.c", "b.c", "broken.c"].map(|file| {
        json!({"directory": ".", "file": file, "command": format!("clang -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -isystem system -MD -MF x.d -o x.o -c {file}")})
    });
    sandbox.write("compile_commands.json", json!(entries).to_string());

    let own = sandbox.path("own.h").display().to_string();
    let report = sandbox.json("kfarm headers --json");
    assert_eq!(
        report,
        json!({"sources": 2, "headers": [
            {"name": "<big.h>", "is_system": true, "sources": 2, "share": 0.6},
            {"name": own, "is_system": false, "sources": 2, "share": 0.3},
        ]})
    );
    let ran = sandbox.try_run("kfarm headers .");
    assert!(
        ran.stdout.contains("PRIVATE <big.h>)") && ran.stderr.contains("leaving out broken.c"),
        "{ran:?}"
    );
    assert!(!sandbox.path("x.o").exists() && !sandbox.path("x.d").exists());
    assert!(
        sandbox
            .try_run("kfarm headers system")
            .stderr
            .contains("there is no system/compile_commands.json")
    );
}

#[test]
fn a_header_of_version_1_stands_for_its_text() {
    let stored = crate::toolchain::repository("tests/stored/header-v1.pch");
    let script = format!("cp {} h.pch; compile; marks", stored.display());
    assert_eq!(run_with_two_folders(&script), "MARK_one\n1\n");
}
