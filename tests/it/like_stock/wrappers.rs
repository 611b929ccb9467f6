//! Scripts and programs that stand in front of a compiler.

use super::{check, check_with};
use serde_json::json;

#[test]
fn what_a_wrapper_prints_or_does_to_the_object_is_kept() {
    let script = r##"
        put a.c 'int f(void) { return 1; }'
        script say/clang 'echo "notice: retired" >&2; echo out' "exec $CC \"\$@\""
        script post/clang "$CC \"\$@\" || exit" 'if [ -f a.o ]; then objcopy --prefix-symbols=site_ a.o; fi'
        for round in 1 2; do
            $L say/clang -c a.c 2> errors; cat errors; rm a.o
            $L post/clang -c a.c; nm a.o | grep -o 'site_f$'
        done"##;
    let expected = ["out; notice: retired; site_f"; 2].join("; ");
    check(script, &expected, 3);
    let offload = script.replace("-c a.c", "$BARE_GPU -c a.c");
    check_with("CC=clang", &offload, &expected, 3);
}

#[test]
fn a_script_beside_the_real_clang_is_still_a_wrapper() {
    let script = r##"
        put a.c 'int x;'; mkdir bin; cp -L $(command -v clang) bin/clang-real
        script bin/clang 'echo notice' 'exec bin/clang-real "$@"'
        for round in 1 2; do $L bin/clang -c a.c; done"##;
    check_with("CC=clang", script, "notice; notice", 1);
}

#[test]
fn a_wrapper_of_any_name_is_cached_with_its_files_and_its_variables() {
    let script = r##"
        put a.c 'char a[] = "MARK_" FROM_FILE FROM_VARIABLE;'
        script ftn "exec $CC -DFROM_FILE=\\\"\$(cat site.conf)\\\" -DFROM_VARIABLE=\\\"\$SITE\\\" \"\$@\""
        CC=./ftn; export SITE=a; put site.conf 1
        go first -c a.c; SLURM_JOB_ID=7 go again -c a.c; put site.conf 2; go file -c a.c; SITE=b go variable -c a.c
        sed -i 's/-DFROM_FILE=../&x/' ftn; go script -c a.c"##;
    check(
        script,
        "first 0 MARK_1a; again 0 MARK_1a; file 0 MARK_2a; variable 0 MARK_2b; script 0 MARK_x2a",
        1,
    );
}

#[test]
fn a_wrapper_that_keeps_a_log_runs_every_time() {
    let script = r##"
        put a.c 'int x;'; script cc "echo ran >> log; exec $CC \"\$@\""
        for round in 1 2 3; do $L ./cc -c a.c; done; wc -l < log"##;
    check_with("CC=gcc", script, "3", 2);
}

#[test]
fn an_mpi_wrapper_is_cached_in_front_of_each_compiler() {
    let script = r##"
        put a.c '#include <mpi.h>' 'char a[] = V;'; put b.f90 'use mpi' 'end'
        for mpi in openmpi mpich; do for round in 1 2; do
            OMPI_CC=$CC MPICH_CC=$CC $L mpicc.$mpi '-DV="MARK_1"' -c a.c && $L mpif90.$mpi -c b.f90 && marks a.o
        done; done | uniq -c | tr -s ' '"##;
    check(script, " 4 MARK_1", 4);
}

#[test]
fn a_file_that_is_edited_or_swapped_during_the_compile_is_not_remembered() {
    for change in [
        "echo '#define V \"MARK_2\"' > inc/v.h",
        "mv inc old; mv new inc",
        "rm inc/v.h",
    ] {
        // The assembler waits, after the compiler has read the header.
        let script = format!(
            r##"put a.c '#include <v.h>' 'char a[] = V;'; put inc/v.h '#define V "MARK_1"'; put new/v.h '#define V "MARK_2"'
            script slow/as 'touch "$TMPDIR/done"; while [ -e "$TMPDIR/done" ]; do sleep 0.01; done' 'exec as "$@"'
            go first -Bslow -Iinc -Inew -c a.c &
            until signal=$(find "$TMPDIR" -name done | grep .); do sleep 0.01; done
            {change}; rm "$signal"; wait"##
        );
        let stats = check_with("CC=gcc", &script, "first 0 MARK_1", 0);
        assert_eq!(stats["uncached"], json!({ "input-changed": 1 }), "{change}");
    }
}
