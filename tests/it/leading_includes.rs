//! `KFARM_HEADERS=auto` precompiles the includes at the top of a source, and no output shows it.

use crate::sandbox::Sandbox;

/// `settle` edits and compiles a.cpp until all that can be precompiled is. `report` compiles once more, and prints how. It
/// also checks the outputs against those of an empty cache, which reads the text, and the messages against stock's.
const COMMANDS: &str = r##"
export KFARM_HEADERS=auto
flags="$BARE_GPU -O1 -I$PWD/include -fno-caret-diagnostics"
source=$PWD/a.cpp
mkdir -p include
{ echo '#pragma once'; seq 9000 | sed 's/.*/int declared_&(int one, int other);/'; } > include/big.h
compile() { KFARM_LOG=debug KFARM_LOG_FILE=log kfarm clang++ $flags -MD -c $source 2> said; }
edit() { echo "int edit$((++edits));" >> a.cpp; : > log; }
settle() { for round in $(seq ${1:-3}); do edit; compile; done; }
report() {
    edit; compile
    grep -q 'using a precompiled header$' log && ! grep -q 'passes again' log && echo precompiled || echo text
    mv a.o kept.o; mv a.d kept.d; mv said kept.said; rm -rf cache/v1/{manifests,prefixes}
    compile; cmp a.o kept.o; diff a.d kept.d; diff said kept.said
}
"##;

const KERNEL: &str = "int run(int x) {\n#pragma omp target map(x)\nx += N;\nreturn x;\n}\n";

fn run(files: &[(&str, &str)], script: &str) -> String {
    let sandbox = Sandbox::new();
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox.run(&format!("{COMMANDS}\n{script}"))
}

#[test]
fn standard_headers_behind_the_projects_are_precompiled_for_other_sources() {
    let header = "#ifndef OWN_H\n#define OWN_H\n#include <cassert>\n#include <complex>\n#include <iostream>\nenum { N = 3 };\n#endif\n";
    let main = format!(
        "// Why.\n#include \"Own.h\"\n{KERNEL}int main() {{ std::cout << run(1) << '\\n'; }}\n"
    );
    let script = r##"
        flags="$SIM -O1 -w"
        for other in b c; do printf '#include "Own.h"\nint %s;\n' $other > $other.cpp; kfarm clang++ $flags -MD -c $PWD/$other.cpp; done
        sed -i s/3/5/ Own.h; report; clang++ $SIM kept.o -o app; simulate ./app; grep -c Own.h kept.d"##;
    assert_eq!(
        run(&[("Own.h", header), ("a.cpp", &main)], script),
        "precompiled\n6\n1\n"
    );
}

#[test]
fn a_header_that_changes_or_is_hidden_is_read_again() {
    let source = "#include <big.h>\n#include <v.h>\nchar mark[] = V;\n";
    let script = r##"
        mkdir first; flags="-I$PWD/first $flags"
        marks() { edit; compile; grep -ao 'MARK_[a-z]*' a.o | sort -u; }
        settle; marks; grep -c 'using a precompiled header$' log
        cp -p include/inner.h old; sed -i s/one/two/ include/inner.h; touch -r old include/inner.h; marks
        settle; echo '#define V "MARK_hidden"' > first/inner.h; marks"##;
    let files = [
        ("a.cpp", source),
        // A macro hides this include from all but clang.
        (
            "include/v.h",
            "#pragma once\n#define NAME <inner.h>\n#include NAME\n",
        ),
        ("include/inner.h", "#define V \"MARK_one\"\n"),
    ];
    assert_eq!(run(&files, script), "MARK_one\n1\nMARK_two\nMARK_hidden\n");
}

/// Each header comes first in the source, and has the large one only after its own code.
#[test]
fn what_a_precompiled_header_would_change_is_read_as_text() {
    let guarded =
        |code: &str| format!("#pragma once\nenum {{ N = 1 }};\n{code}\n#include <big.h>\n");
    for (header, rest, expected) in [
        (guarded(""), "", "precompiled"),
        ("enum { N = 1 };\n#include <big.h>\n".to_owned(), "", "text"),
        (
            guarded("int f(); extern \"C\" { int late = f(); int early = f(); }"),
            "",
            "text",
        ),
        (guarded("#warning look"), "", "text"),
        (
            guarded("static int level = __INCLUDE_LEVEL__;"),
            "int *p = &level;",
            "text",
        ),
        (
            guarded("template <class T> int no_return(T) {}"),
            "int i = no_return(1);",
            "text",
        ),
        (
            guarded("static struct { int get() { return 2; } } two;"),
            "static struct { int get() { return 1; } } one; int i = one.get();",
            "text",
        ),
    ] {
        let source = format!("#include \"h.h\"\n{rest}\n{KERNEL}");
        let printed = run(&[("h.h", &header), ("a.cpp", &source)], "settle; report");
        assert_eq!(printed.trim(), expected, "{header}");
    }
}

#[test]
fn an_include_that_sees_the_guard_of_its_includer_is_read_as_text() {
    for inner in [
        "#ifdef OUTER_H\nenum { N = 1 };\n#else\nenum { N = 2 };\n#endif",
        "#include \"outer.h\"\nenum { N = 1 };",
    ] {
        let inner = format!("#pragma once\n{inner}\n#include <big.h>\n");
        let outer =
            "#ifndef OUTER_H\n#define OUTER_H\n#include \"inner.h\"\nint first = 1;\n#endif\n";
        let source = format!("#include \"outer.h\"\n{KERNEL}");
        // The outer header changes each time, so only the inner one can be precompiled.
        let script = r##"edit() { sed -i "s/first = [0-9]*/first = 1$((++edits))/" outer.h; : > log; }; settle; report"##;
        assert_eq!(
            run(
                &[("inner.h", &inner), ("outer.h", outer), ("a.cpp", &source)],
                script
            ),
            "text\n"
        );
    }
}

#[test]
fn relative_paths_and_debug_info_stay_as_they_are() {
    let header = "#pragma once\nenum { N = 1 };\n#include <big.h>\ntemplate <class T> auto file(T) { return __builtin_FILE(); }\n";
    let source = format!("#include \"h.h\"\nconst char *name = file(1);\n{KERNEL}");
    for setting in ["source=a.cpp", "flags+=' -g'"] {
        let script = format!("{setting}; settle; report");
        assert_eq!(
            run(&[("h.h", header), ("a.cpp", &source)], &script),
            "text\n"
        );
    }
}

#[test]
fn hips_runtime_headers_are_precompiled() {
    let source = "#include <hip/hip_runtime.h>\n__global__ void k(float *a) { a[threadIdx.x] = sinf(*a); }\n";
    let hip = crate::toolchain::unpacked("hip");
    let libraries = crate::toolchain::unpacked("rocm/lib/amdgcn/bitcode");
    let script = format!(
        "flags='-x hip -O2 -w --offload-arch=gfx90a --rocm-path={} --rocm-device-lib-path={}'; settle 2; report",
        hip.display(),
        libraries.display()
    );
    assert_eq!(run(&[("a.cpp", source)], &script), "precompiled\n");
}
