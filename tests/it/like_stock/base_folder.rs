//! A base folder shares results between folders, and must not change what a build means.

use super::{check, check_with, compare, hits};

#[test]
fn ninja_compiles_again_when_a_generated_header_changes() {
    let script = r##"
        export KFARM_BASE_DIR=$PWD
        put CMakeLists.txt 'cmake_minimum_required(VERSION 3.20)' 'project(p C)' 'set(top ${CMAKE_SOURCE_DIR})' \
            'add_custom_command(OUTPUT ${top}/v.h COMMAND cp ${top}/v.in ${top}/v.h DEPENDS v.in)' 'add_executable(app m.c v.h)'
        put m.c '#include "v.h"' 'int main(void) { return V; }'; put v.in
        cmake -G Ninja -B b -DCMAKE_C_COMPILER_LAUNCHER=$L -DCMAKE_C_COMPILER_WORKS=1 >&2
        for value in 3 4 3 5; do sleep 0.02; put v.in "#define V $value"; ninja -j1 -C b >&2; b/app; echo $?; done"##;
    check(script, "3; 4; 3; 5", 1);
}

/// Compiles `src/a.c` in each folder, with `$top` as the base, and prints its `__FILE__`.
fn in_folders(folders: &str, flags: &str) -> String {
    format!(
        r##"for folder in {folders}; do
            top=$PWD/${{folder%/*}}; put $top/src/a.c '#include "made.h"' 'char file[] = "MARK" __FILE__;' 'int f(int x) {{' '#pragma omp target map(x)' 'x++;' 'return x; }}'
            put $folder/made/made.h 'int made;'
            (cd $folder; KFARM_BASE_DIR=$top cc {flags} -I$PWD/made -MMD -c $top/src/a.c; rules a.d; [ -z "$SHOW" ] || eval "$SHOW")
        done"##
    )
}

#[test]
fn another_build_folder_and_another_checkout_both_hit() {
    for compiler in ["clang", "gcc", "\"clang $BARE_GPU\""] {
        for flags in [
            "-O2",
            "-g",
            "-o $PWD/a.o",
            "-MF$PWD/a.d -MT $PWD/rule -o $PWD/a.o",
        ] {
            let (_, stats) = compare(
                &format!("CC={compiler}"),
                &in_folders("one/debug one/other two/debug", flags),
            );
            assert_eq!(hits(&stats), 2, "{compiler} {flags}: {stats}");
        }
    }
}

#[test]
fn a_prefix_map_gives_stocks_paths_and_still_shares() {
    let file = "SHOW='grep -ao \"MARK[a-z./]*\" a.o'";
    let all =
        "SHOW='grep -ao \"MARK[a-z./]*\" a.o; llvm-dwarfdump a.o | grep -E \"comp_dir|decl_file\"'";
    for compiler in ["clang", "gcc"] {
        for (flags, show, expected_hits) in [
            ("-fmacro-prefix-map=$top/src/=solver/", file, 1),
            ("-g -ffile-prefix-map=$top=.", all, 1),
            ("-g -ffile-prefix-map=$top=/usr/src/app", all, 1),
            ("-g -ffile-prefix-map=$SANDBOX=/above", all, 0),
        ] {
            let (_, stats) = compare(
                &format!("CC={compiler} {show}"),
                &in_folders("one/build two/build", flags),
            );
            assert_eq!(hits(&stats), expected_hits, "{compiler} {flags}: {stats}");
        }
    }
}

#[test]
fn flags_that_go_by_paths_get_the_users_own() {
    for (compiler, flags) in [
        ("clang", "-fprofile-generate=$top/raw"),
        ("clang", "-fprofile-instr-generate -fcoverage-mapping"),
        ("clang", "--coverage"),
        (
            "clang",
            "-fsanitize=address -fsanitize-ignorelist=$(echo \"src:$top/src/*\" > list; echo list)",
        ),
        ("gcc", "-frandom-seed=1 -fprofile-generate"),
        (
            "gcc",
            "-finstrument-functions -finstrument-functions-exclude-file-list=$top/src",
        ),
    ] {
        let script = in_folders("one/build two/build two/build", flags);
        let (_, stats) = compare(&format!("CC={compiler} SHOW='cksum a.o'"), &script);
        assert_eq!(hits(&stats), 1, "{compiler} {flags}: {stats}");
    }
}

#[test]
fn a_profile_fits_the_static_functions_that_it_was_made_from() {
    let script = r##"
        export KFARM_BASE_DIR=$PWD; top=$PWD; mkdir build
        put src/a.c '__attribute__((noinline)) static int step(int x) { return x % 7 ? x + 1 : x * 3; }' \
            'int main(int n, char **v) { int s = 0; for (int i = 0; i < 9999; i++) s += step(i + n); return s == 1; }'
        cd build; cc -O2 -fprofile-generate=$top/raw -c $top/src/a.c; clang -fprofile-generate a.o; ./a.out
        llvm-profdata merge $top/raw -o p.profdata
        cc -O2 -flto -fprofile-use=$top/build/p.profdata -c $top/src/a.c
        llvm-dis a.o -o - | grep -E '^define.*!prof' | grep -oE '@[a-z]+'"##;
    check_with("CC=clang", script, "@main; @step", 0);
}

#[test]
fn an_output_that_names_its_folder_is_not_shared() {
    let script = r##"
        for top in $PWD/one $PWD/two $PWD/two; do
            put $top/a.c 'char a[] = WHERE;'; script $top/cc "exec $CC -DWHERE=\\\"\$(pwd)\\\" \"\$@\""
            (cd $top; KFARM_BASE_DIR=$top $L ./cc -c a.c; grep -ao 'work/[a-z]*' a.o)
        done"##;
    check(script, "work/one; work/two; work/two", 1);
}
