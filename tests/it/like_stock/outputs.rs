//! The files that a compile writes, beside its object.

use super::{check, check_with, compare, hits};
use serde_json::json;

#[test]
fn a_depfile_is_written_through_a_link() {
    let script = r##"
        put a.c 'int x;'; ln -s real a.d
        for round in 1 2; do put real old; cc -MMD -c a.c; echo "$(stat -c %F a.d) $(rules real)"; done"##;
    check(script, "symbolic link a.o: a.c; symbolic link a.o: a.c", 1);
}

#[test]
fn a_depfile_has_stocks_bytes() {
    let script = r##"
        put a.cpp '#include <vector>'
        for round in 1 2; do cc -MD -MP -MT $(printf %060d 1) -MT $(printf %020d 2) -MT c -c a.cpp; cksum a.d; done"##;
    for compiler in ["clang++", "g++"] {
        assert_eq!(hits(&compare(&format!("CC={compiler}"), script).1), 1);
    }
}

#[test]
fn every_file_but_the_source_gets_a_phony_rule() {
    let script = r##"
        put h.h; put a.c '#include "h.h"'; put skip.txt fun:other
        for round in 1 2; do cc -fsanitize=undefined -fsanitize-ignorelist=skip.txt -MMD -MP -c ./a.c; rules a.d; done | uniq"##;
    check_with(
        "CC=clang",
        script,
        "a.o: skip.txt a.c h.h;skip.txt:;h.h:",
        1,
    );
}

#[test]
fn a_failed_compile_leaves_what_stock_does() {
    let script = r##"
        put h.h; put g.h
        good() { put a.c '#include "h.h"' 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'; cc -MMD -c a.c; }
        bad() { good; put a.c "$@"; cc -MMD -c a.c; echo "$? $(ls a.* | paste -sd' ') $(rules a.d)"; }
        bad '#include "g.h"' 'int x = ;'; bad '#include "none.h"'
        bad '#include "g.h"' '#ifdef __NVPTX__' '#error' '#endif'"##;
    for compiler in ["clang", "gcc", "\"clang $CPU\"", "\"clang $BARE_GPU\""] {
        let (_, stats) = compare(&format!("CC={compiler}"), script);
        assert!(
            hits(&stats) == 2 && stats["uncached"]["compile-failed"].as_u64() >= Some(2),
            "{stats}"
        );
    }
}

#[test]
fn a_recorded_command_is_the_users() {
    let script = r##"
        put a.c 'int x;'; export KFARM_BASE_DIR=$PWD
        for flags in '-g -grecord-gcc-switches' -frecord-gcc-switches; do for round in 1 2; do
            cc $flags -c $PWD/a.c; cksum a.o
        done; done"##;
    for compiler in ["clang", "gcc"] {
        assert_eq!(hits(&compare(&format!("CC={compiler}"), script).1), 2);
    }
}

/// Prints the sum of each file and message that two equal compiles give, but only the name of a
/// file that holds times.
fn twice(flags: &str) -> String {
    format!(
        r##"put a.c 'static int g(int x) {{ return x * 3; }}' 'int f(int x) {{ int unused; return g(x); }}'; put b.c 'int b;'
        for round in 1 2; do
            mkdir out; cd out; cc -O2 -Wall -frandom-seed=1 {flags} -c ../a.c > stdout 2> stderr; echo $?
            for file in *; do case $file in a.json) echo $file;; *) cksum $file;; esac; done; cd ..; rm -r out
        done"##
    )
}

#[test]
fn each_file_and_remark_that_a_flag_asks_for_comes_back() {
    let both = [
        "--coverage",
        "-fprofile-generate=profiles",
        "-fstack-usage",
        "-save-temps",
        "-g -gsplit-dwarf",
        "-S",
        "../b.c",
    ];
    let clang = [
        "-Rpass=inline",
        "-ftime-trace",
        "-MJ entry.json",
        "-fsave-optimization-record",
        "--serialize-diagnostics a.dia",
    ];
    let gcc = ["-fopt-info", "-fdump-tree-optimized", "-Wp,-MD,deps"];
    for (compiler, own) in [("clang", &clang[..]), ("gcc", &gcc)] {
        for flags in both.iter().chain(own) {
            let (_, stats) = compare(&format!("CC={compiler}"), &twice(flags));
            assert_eq!(hits(&stats), 1, "{compiler} {flags}: {stats}");
        }
    }
}

#[test]
fn an_offload_source_keeps_its_pieces_unless_a_report_is_of_the_whole_module() {
    let script = |flags: &str| {
        format!(
            r##"put a.c 'int f(int x) {{' '#pragma omp target map(x)' 'x++;' 'return x; }}'
            for round in 1 2; do mkdir out; (cd out; cc -O2 {flags} -c ../a.c; echo $? *); rm -r out; done"##
        )
    };
    for (flags, is_split) in [
        ("-fprofile-generate=profiles", true),
        ("-MJ entry.json", true),
        ("-fstack-usage", true),
        ("-Rpass=openmp-opt", false),
        ("-ftime-trace", true),
        ("--coverage", true),
    ] {
        let (_, stats) = compare("CC=\"clang $BARE_GPU\"", &script(flags));
        assert_eq!(
            (hits(&stats), &stats["fallbacks"], stats["pieces"] != 0),
            (1, &json!({}), is_split),
            "{flags}: {stats}"
        );
    }
}

#[test]
fn a_split_source_has_stocks_database_entries() {
    let script = r##"
        put a.c 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
        for round in 1 2; do cc -MJa.json -c a.c; sed -E 's#"/[^"]*-[0-9a-f]{6}[.]#"T.#g' a.json; rm a.json; done"##;
    let (printed, stats) = compare("CC=\"clang $BARE_GPU\"", script);
    assert_eq!((printed.lines().count(), hits(&stats)), (6, 1), "{printed}");
}

#[test]
fn a_split_source_has_stocks_coverage_and_stack_usage() {
    let script = r##"
        put a.c 'int main(void) {' '  int x = 0;' '#pragma omp target map(x)' '  x++;' '  if (x > 5)' '    return 1;' '  return 0;' '}'
        for round in 1 2; do
            mkdir out; cd out; cc --coverage -fstack-usage -c ../a.c; $CC --coverage a.o; OMP_TARGET_OFFLOAD=DISABLED ./a.out
            llvm-cov gcov -t a.gcda | grep -v ' 0:'; sed -E 's/offloading_[0-9a-f]+_[0-9a-f]+/K/; s/.*:__llvm/llvm/' a.su; cd ..; rm -r out
        done"##;
    let (printed, stats) = compare("CC=\"clang $BARE_GPU\"", script);
    assert!(
        printed.contains("#####:    6:") && printed.contains("a.c:1:main"),
        "{printed}"
    );
    assert_eq!([&stats["source_hits"], &stats["pieces_compiled"]], [1, 1]);
}

#[test]
fn messages_have_colour_on_a_terminal_and_none_in_a_pipe() {
    let script = r##"
        put a.c 'int f(void) { int unused; return 0; }'; export TERM=xterm
        for round in 1 2; do
            command script -qc "$L $CC -Wall -c a.c" /dev/null | grep -c $'\e'; cc -Wall -c a.c 2>&1 | grep -c $'\e'
        done"##;
    let (printed, stats) = compare("CC=gcc", script);
    assert!(
        printed.ends_with("\n0\n") && !printed.starts_with('0') && hits(&stats) == 2,
        "{printed} {stats}"
    );
}
