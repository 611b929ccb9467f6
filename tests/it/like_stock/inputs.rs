//! Each input that a compiler's own list of headers leaves out.

use super::{check, check_with, compare, hits};
use crate::sandbox::Sandbox;
use serde_json::json;

const PROBES: &str = r##"
    put a.c '#define HAVE(name) __has_include(<name>)' '#define CONFIG <BACKEND/config.h>' '#if HAVE(blas.h)' \
        'char a[] = "MARK_blas";' '#endif' '#if __has_include(CONFIG)' 'char b[] = "MARK_config";' '#endif' 'char c[] = "MARK_c";'
    mkdir inc; flags='-Iinc -DBACKEND=fast -c a.c'
    go first $flags; go again $flags; put inc/blas.h; go blas $flags; put inc/fast/config.h; go config $flags"##;
const PROBED: &str = "first 0 MARK_c; again 0 MARK_c; blas 0 MARK_blas,MARK_c; config 0 MARK_blas,MARK_c,MARK_config";

#[test]
fn a_header_that_a_macro_asks_about_is_seen_by_each_method() {
    for method in ["notify", "ptrace"] {
        for compiler in ["clang", "gcc", "\"clang $BARE_GPU\""] {
            check_with(
                &format!("CC={compiler} KFARM_WATCH={method}"),
                PROBES,
                PROBED,
                1,
            );
        }
    }
}

#[test]
fn where_nothing_can_watch_the_ir_is_the_proof_and_the_doctor_says_so() {
    let stats = check_with("CC=clang KFARM_WATCH=off", PROBES, PROBED, 0);
    assert_eq!(
        (&stats["host_hits"], &stats["uncached"]),
        (&json!(1), &json!({ "cannot-watch": 4 }))
    );

    let doctor = Sandbox::new().try_run("KFARM_WATCH=off kfarm doctor no-clang");
    assert!(
        doctor
            .stdout
            .contains("warn  inputs: compilers cannot be watched"),
        "{doctor:?}"
    );
}

#[test]
fn where_nothing_can_watch_gccs_text_is_the_proof() {
    let settings = "CC=gcc KFARM_WATCH=off";
    check_with(settings, PROBES, PROBED, 1);
    let script = r##"
        put a.c '#include "v.h"' 'char a[] = "MARK_1";'; put v.h 'int v;'
        again() { rm -f a.d; cc -g -MD -c a.c -o a.o; md5sum a.o; rules a.d; }
        again; again; put v.h 'int    v;'; again
        put b.c 'asm(".inc" "bin \"data\"");'
        for n in 1 2; do put data MARK_$n; go data -c b.c -o a.o; done
        put h.h 'char h[] = "MARK_old";'; $CC h.h; put h.h; put c.c '#include "h.h"'
        go header -c c.c -o a.o; rm h.h.gch; go header -c c.c -o a.o"##;
    let (printed, stats) = compare(settings, script);
    assert!(
        printed.ends_with("data 0 MARK_2\nheader 0 MARK_old\nheader 0 \n"),
        "{printed}"
    );
    assert_eq!(
        (hits(&stats), &stats["uncached"]),
        (1, &json!({ "cannot-watch": 3 }))
    );
}

/// A process can have only one tracer, and the outer kfarm is one.
#[test]
fn under_another_watcher_nothing_is_stale() {
    let script = r##"
        put a.c '#include "v.h"' 'char a[] = V;'; put outer.c
        script outer 'unset KFARM_NESTED' 'for n in 1 1 2; do echo "#define V \"MARK_$n\"" > v.h' \
            'KFARM_SLOTS=64 $LAUNCHER $CC -c a.c; grep -ao "MARK_." a.o; done'
        LAUNCHER=$L $L ./outer -c outer.c"##;
    check(script, "MARK_1; MARK_1; MARK_2", 1);
}

#[test]
fn a_configuration_file_that_appears_is_seen() {
    let script = r##"
        put a.c '#ifdef SITE' 'char a[] = "MARK_site";' '#endif'
        for kind in system user; do
            mkdir $kind; flags="--config-$kind-dir=$kind -c a.c"
            go first $flags; go again $flags; put $kind/clang.cfg -DSITE; go added $flags
        done"##;
    let expected = "first 0 ; again 0 ; added 0 MARK_site";
    check_with("CC=clang", script, &[expected; 2].join("; "), 4);
    let specs = r##"
        put a.c '#ifdef SITE' 'char a[] = "MARK_site";' '#endif'; mkdir site; flags='-Bsite/ -c a.c'
        go first $flags; go again $flags; put site/specs '*cpp:' '+ -DSITE'; go added $flags"##;
    check_with("CC=gcc", specs, expected, 1);
}

#[test]
fn a_system_header_beside_the_sysroot_is_seen() {
    let script = r##"
        mkdir -p root/usr/include; put root-extra/v.h '#define V "MARK_1"'; put a.c '#include <v.h>' 'char a[] = V;'
        flags="--sysroot=$PWD/root -isystem $PWD/root-extra -MMD -c a.c"
        go first $flags; go again $flags; put root-extra/v.h '#define V "MARK_2"'; go edited $flags"##;
    check(script, "first 0 MARK_1; again 0 MARK_1; edited 0 MARK_2", 1);
}

#[test]
fn a_file_that_the_assembler_includes_is_seen() {
    let script = r##"
        put a.c '#define DIRECTIVE(name, operand) "." #name " " operand "\n"' '__asm__(".data\n" DIRECTIVE(incbin, "\"blob\"") ".text");'
        put b.S '.data' '.incbin "blob"'
        for n in 1 1 2; do put blob MARK_$n; go c -c a.c; go assembly -c b.S -o a.o; done"##;
    check(
        script,
        "c 0 MARK_1; assembly 0 MARK_1; c 0 MARK_1; assembly 0 MARK_1; c 0 MARK_2; assembly 0 MARK_2",
        2,
    );
}

#[test]
fn two_paths_that_stop_being_one_file_are_seen() {
    let script = r##"
        put one/t.h '#pragma once' 'struct T { int n; };'; mkdir two
        put a.c '#include "one/t.h"' '#include "two/t.h"' 'struct T t;'
        ln -s ../one/t.h two/t.h; go link -std=c11 -c a.c; go link -std=c11 -c a.c
        rm two/t.h; cp one/t.h two/t.h; touch -d 2020-01-01 two/t.h; go copy -std=c11 -c a.c
        rm two/t.h; ln one/t.h two/t.h; cc -std=c11 -c a.c -o b.o; rm two/t.h
        cp one/t.h two/t.h; touch -d 2020-01-01 two/t.h; go copy -std=c11 -c a.c -o b.o"##;
    for compiler in ["clang", "gcc"] {
        let (printed, stats) = compare(&format!("CC={compiler}"), script);
        assert_eq!(printed, "link 0 \nlink 0 \ncopy 1 \ncopy 1 \n");
        assert!(hits(&stats) > 0);
    }
    let folders = r##"
        put one/n.h '#if __has_include_next(<n.h>)' 'char a[] = "MARK_next";' '#endif'; put a.c '#include <n.h>'
        ln -s one two; go link -Ione -Itwo -c a.c; go link -Ione -Itwo -c a.c
        rm two; cp -r one two; go copy -Ione -Itwo -c a.c"##;
    check(folders, "link 0 ; link 0 ; copy 0 MARK_next", 1);
}

#[test]
fn a_link_that_leads_elsewhere_is_seen() {
    let script = r##"
        put 1/v.h '#define V "MARK_1"'; put 2/v.h '#define V "MARK_2"'; put a.c '#include <v.h>' 'char a[] = V;'; mkdir a-long-name
        for n in 1 1 2; do ln -sfn ../$n/v.h a-long-name/v.h; go $n -isystem $PWD/a-long-name -c a.c; done"##;
    check(script, "1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2", 1);
}

#[test]
fn a_folder_that_is_missing_is_not_one_that_is_a_loop_or_a_file() {
    let script = r##"
        put a.c 'int x;'; build() { cc -Iinc/sub -c a.c 2> errors; echo $? $(wc -l < errors); }
        ln -s nowhere inc; build; build; ln -sfn inc inc; build; rm inc; mkdir inc; build; rmdir inc; touch inc; build
        rm inc; ln -s inc inc; build"##;
    let (printed, stats) = compare("CC=gcc", script);
    assert!(
        printed.starts_with("0 0\n0 0\n1 1\n0 0\n") && hits(&stats) == 2,
        "{printed} {stats}"
    );
}

#[test]
fn a_stream_is_read_once_and_never_cached() {
    let script = r##"
        put e.c 'int e;'; put in.c '#include "/dev/stdin"'; mkfifo pipe.c
        for n in 1 2; do
            text="char a[] = \"MARK_$n\";"; put a.txt "$text"
            echo "$text" | go dash -x c -c - -o a.o
            echo "$text" | go stdin -x c -c /dev/stdin -o a.o
            go redirected -x c -c /dev/stdin -o a.o < a.txt
            go substituted -x c -c <(echo "$text") -o a.o
            echo "$text" | go forced -include /dev/stdin -c e.c -o a.o
            go included -c in.c -o a.o < a.txt
            echo "$text" > pipe.c & go named -c pipe.c -o a.o
        done | cut -d' ' -f2- | uniq -c | tr -s ' '"##;
    for compiler in ["clang", "gcc"] {
        let stats = check_with(
            &format!("CC={compiler}"),
            script,
            " 7 0 MARK_1;  7 0 MARK_2",
            0,
        );
        assert_eq!(stats["uncached"], json!({ "stream": 14 }));
    }
    let offload = r##"echo 'char a[] = "MARK_1";' | go stdin -x c -c /dev/stdin -o a.o"##;
    check_with("CC=\"clang $BARE_GPU\"", offload, "stdin 0 MARK_1", 0);
}

#[test]
fn the_clock_stops_caching_however_it_is_spelled_but_not_in_a_dead_branch() {
    let script = r##"
        put system/when.h '#define JOIN(a, b) a ## b' 'char when[] = JOIN(__TI, ME__);'; put pasted.c '#include <when.h>'
        put spliced.c 'char when[] = __TI\' 'ME__;'; put stamp.c 'char when[] = __TIMESTAMP__;'
        put dead.c '#if 0' 'char when[] = __DATE__;' '#endif' '// __TIME__' 'int x;'
        all() { for name in pasted spliced stamp dead; do cc -w -isystem system -c $name.c -o $name.o; cp $name.o $name.$1; done; }
        all first; sleep 1.1; touch stamp.c; all second
        for name in pasted spliced stamp dead; do cmp -s $name.first $name.second; echo $name $?; done"##;
    for settings in [
        "CC=clang",
        "CC=gcc",
        "CC=gcc TZ=UTC0",
        "CC=clang TZ=:/etc/passwd",
        "CC=clang TZ=",
    ] {
        let stats = check_with(settings, script, "pasted 1; spliced 1; stamp 1; dead 0", 1);
        assert_eq!(stats["uncached"], json!({ "clock": 6 }));
    }
}

#[test]
fn only_the_variables_and_programs_that_count_make_a_miss() {
    let script = r##"
        put a.c '#include <v.h>' 'char a[] = V;'; put one/v.h '#define V "MARK_1"'; put two/v.h '#define V "MARK_2"'
        export CPATH=one; go first -c a.c
        UNRELATED=1 PATH=$PWD/bin:$PATH LD_LIBRARY_PATH=$PWD/lib go unrelated -c a.c
        CPATH=two go cpath -c a.c
        script bin/as 'for last; do :; done; sed -i s/MARK_1/MARK_as/ $last; exec /usr/bin/as "$@"'
        PATH=$PWD/bin:$PATH go path -c a.c"##;
    check_with(
        "CC=gcc",
        script,
        "first 0 MARK_1; unrelated 0 MARK_1; cpath 0 MARK_2; path 0 MARK_as",
        1,
    );
}

#[test]
fn code_for_this_cpu_is_tied_to_it() {
    let sandbox = Sandbox::new();
    let compile = "kfarm gcc @flags.rsp -c a.c; kfarm explain a.o";
    let explained = sandbox.run(&format!(
        r##"echo 'int x;' > a.c; echo -march=native > flags.rsp; {compile} > /dev/null; {compile}
        sed 's/^flags.*/& more/' /proc/cpuinfo > cpuinfo; unshare -rm sh -c 'mount --bind cpuinfo /proc/cpuinfo; {compile}'"##
    ));
    assert!(
        explained.starts_with("a.o: the last compile was a hit")
            && explained.contains("for another CPU"),
        "{explained}"
    );
}

#[test]
fn a_header_that_was_only_just_written_is_cached_and_is_not_stale() {
    let script = r##"
        put a.c '#include "v.h"' 'char a[] = V;'
        for n in 1 2 1 2; do echo "#define V \"MARK_$n\"" > v.h; touch -d 2020-01-01 v.h; go $n -c a.c; done"##;
    check(script, "1 0 MARK_1; 2 0 MARK_2; 1 0 MARK_1; 2 0 MARK_2", 2);
}
