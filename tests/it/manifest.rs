//! A repeat build starts no compiler, and is never stale.

use crate::sandbox::Sandbox;
use crate::toolchain::llvm_bin;

const SOURCE: &str = r#"#include <value.h>
#if __has_include(<extra/more.h>)
#define MORE 100
#else
#define MORE 0
#endif
#ifdef __NVPTX__
#include "device_only.h"
#define ON_DEVICE (DEVICE_ONLY + 0)
#else
#define ON_DEVICE 0
#endif
int f(void) {
  int unused, x;
#pragma omp target map(from : x)
  x = VALUE + MORE + ON_DEVICE;
  return x;
}
"#;

const COMPILE: &str = "clang $BARE_GPU -O1 -Wall -Iearly -Ilate -c a.c";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE);
    sandbox.write("late/value.h", "#define VALUE 1\n");
    sandbox.write("late/device_only.h", "#define DEVICE_ONLY 0\n");
    sandbox.run("sleep 0.05");
    sandbox
}

/// Makes the change, and checks that the object is then the one that an empty cache gives. Returns
/// the explanation.
#[track_caller]
fn misses_after(sandbox: &Sandbox, change: &str, compile: &str) -> String {
    let before = sandbox.read("a.o");
    sandbox.run(&format!(
        "{change}\nsleep 0.05; kfarm {compile}; KFARM_DIR=fresh KFARM_MANIFEST=0 kfarm {compile} -o fresh.o"
    ));
    assert!(
        sandbox.read("a.o") == sandbox.read("fresh.o"),
        "stale after {change}"
    );
    assert!(
        sandbox.read("a.o") != before,
        "{change} must change the object"
    );
    sandbox.run("kfarm explain a.o")
}

/// No program can start in so little memory.
fn starts_nothing(sandbox: &Sandbox, command: &str) -> bool {
    sandbox
        .try_run(&format!("KFARM_MEMORY_LIMIT=1M kfarm {command}"))
        .status
        == 0
}

#[test]
fn a_hit_gives_object_depfile_and_warnings_with_no_program_started() {
    let sandbox = project();
    for compile in [
        format!("{COMPILE} -MD -MP"),
        "clang -O1 -Wall -Iearly -Ilate -c a.c -MMD".to_owned(),
    ] {
        assert!(!starts_nothing(&sandbox, &compile));
        let first = sandbox.try_run(&format!("kfarm {compile}"));
        let outputs = (sandbox.read("a.o"), sandbox.text("a.d"));
        let again = sandbox.try_run(&format!(
            "rm a.o a.d; touch late/value.h; KFARM_MEMORY_LIMIT=1M kfarm {compile}"
        ));
        assert!(
            first.stderr.contains("unused variable") && again.stderr == first.stderr,
            "{again:?}"
        );
        assert!(outputs == (sandbox.read("a.o"), sandbox.text("a.d")));
        assert_eq!(outputs.1.contains("device_only.h"), compile.contains("GPU"));
    }
    let stats = sandbox.stats();
    assert_eq!([&stats["source_hits"], &stats["plain_hits"]], [1, 1]);
    assert_eq!(
        sandbox.run("kfarm explain a.o"),
        "a.o: the last compile was a hit\n"
    );
}

#[test]
fn the_depfile_flags_are_no_part_of_the_key() {
    let sandbox = project();
    sandbox.run(&format!(
        "kfarm {COMPILE}; kfarm {COMPILE} -MD -MT other -MF b.d -o b.o; kfarm {COMPILE} -MMD"
    ));
    assert!(sandbox.text("b.d").starts_with("other: a.c") && sandbox.text("b.d").contains("/usr/"));
    assert!(!sandbox.text("a.d").contains("/usr/include"));
    sandbox.run(&format!(
        "kfarm {COMPILE} -MMD -MF /dev/fd/3 3>c.d; cmp a.d c.d"
    ));
    sandbox.run(&format!(
        "KFARM_DIR=other kfarm {COMPILE} -MMD; cmp a.d c.d"
    ));
    assert_eq!(sandbox.stats()["source_hits"], 3);
}

#[test]
fn it_sees_what_ccache_misses() {
    let sandbox = project();
    sandbox.run(&format!("kfarm {COMPILE}"));
    let changes = [
        "sed -i 's/DEVICE_ONLY + 0/DEVICE_ONLY + 1/' a.c",
        "cp -p late/device_only.h old; echo '#define DEVICE_ONLY 2' >late/device_only.h; touch -r old late/device_only.h",
        "mkdir early; echo '#define VALUE 3' >early/value.h",
        "echo '#define DEVICE_ONLY 4' >device_only.h",
        "mkdir late/extra; touch late/extra/more.h",
        "rm -r early",
        "rm late/extra/more.h",
    ];
    insta::assert_snapshot!(
        changes
            .map(|change| misses_after(&sandbox, change, COMPILE))
            .concat()
    );
    assert!(starts_nothing(&sandbox, COMPILE));
}

#[test]
fn it_sees_what_the_driver_reads() {
    let sandbox = project();
    sandbox.write(
        "a.c",
        "#include <value.h>\n#ifndef MORE\n#define MORE 0\n#endif\nint f(void) { return VALUE + MORE; }\n",
    );
    sandbox.write("other/value.h", "#define VALUE 2\n");
    sandbox.write("flags.rsp", "-Ilate");
    let compile = "bin/clang -c a.c @flags.rsp";
    // A copy of clang, so that it has a folder of its own for configuration files, and can be
    // replaced.
    sandbox.run(&format!(
        "mkdir bin; cp -L {}/clang bin; sleep 0.05; kfarm {compile}",
        llvm_bin().display()
    ));
    assert!(starts_nothing(&sandbox, compile));
    let changes = [
        "echo '-idirafter late' >flags.rsp; export CPATH=other",
        "echo -DMORE=10 >bin/clang.cfg",
        "echo -DMORE=20 >bin/clang.cfg",
        "export C_INCLUDE_PATH=other",
        "echo '#define MORE 30' >pre.h; rm bin/clang.cfg; echo '-Ilate -include pre.h' >flags.rsp",
        "echo '#define MORE 40' >new.h; bin/clang -x c-header new.h -o pre.h.pch",
        "echo '#define MORE 50' >new.h; bin/clang -x c-header new.h -o pre.h.pch",
    ];
    let explained = changes.map(|change| misses_after(&sandbox, change, compile));
    assert!(
        explained[2].contains("the flag `-D MORE=20` is new")
            && explained[6].contains("new.h changed"),
        "{explained:?}"
    );

    sandbox.run(&format!("echo -Ilate >flags.rsp; kfarm {compile}; cp -p bin/clang old; echo >>bin/clang; touch -r old bin/clang; kfarm {compile}"));
    assert!(
        sandbox
            .run("kfarm explain a.o")
            .contains("  clang changed\n")
    );
}

#[test]
fn it_sees_the_files_that_flags_name() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "int g(int);\nint f(int *p) {\n  return *p ? g(1) + 1 : g(g(2)) * 3;\n}\n",
    );
    let main = "#include <stdlib.h>\nint f(int *);\nint g(int x) { return x; }\n\
        int main(int, char **words) { for (int i = 0, x = atoi(words[1]); i < 100000; ++i) f(&x); }\n";
    sandbox.write("g.c", main);
    for offload in ["", "$BARE_GPU"] {
        let compile =
            format!("clang {offload} -O2 -fsanitize=address -fsanitize-ignorelist=list -c a.c");
        sandbox.run(&format!("echo fun:none >list; sleep 0.05; kfarm {compile}"));
        assert!(misses_after(&sandbox, "echo fun:f >list", &compile).contains("  list changed\n"));

        let compile = format!(
            "clang {offload} -O2 -fsanitize-coverage=func,trace-pc -fsanitize-coverage-allowlist=list -c a.c"
        );
        sandbox.run(&format!(
            "printf 'src:*\\nfun:none\\n' >list; sleep 0.05; kfarm {compile}"
        ));
        assert!(misses_after(&sandbox, "echo fun:f >>list", &compile).contains("  list changed\n"));

        let compile = format!("clang {offload} -O2 -w -fprofile-instr-use=a.profdata -c a.c");
        let profile = |taken: u32| {
            format!(
                "clang -fprofile-instr-generate a.c g.c -o run; ./run {taken}; llvm-profdata merge default.profraw -o a.profdata"
            )
        };
        sandbox.run(&format!("{}; sleep 0.05; kfarm {compile}", profile(0)));
        assert!(misses_after(&sandbox, &profile(1), &compile).contains("  a.profdata changed\n"));
    }
}

#[test]
fn another_checkout_compiles_nothing_unless_its_path_is_data() {
    let sandbox = project();
    sandbox.run("echo 'const char *file = __FILE__;' >>a.c; for at in one 'two ü'; do mkdir -p \"$at/build\"; cp -r a.c late \"$at\"; done; sleep 0.05");
    let build = |checkout: &str, before: &str, flags: &str| {
        let compile =
            format!("kfarm clang $BARE_GPU -g -O1 -w -I\"$top/late\" {flags} -MD -c \"$top/a.c\"");
        let ran = sandbox.try_run(&format!(
            "top=\"$PWD/{checkout}\"; cd \"$top/build\"; KFARM_BASE_DIR=$top {before} {compile}"
        ));
        ran.status == 0
    };
    assert!(build("one", "", "") && build("two ü", "KFARM_MEMORY_LIMIT=1M", ""));
    assert!(sandbox.read("one/build/a.o") == sandbox.read("two ü/build/a.o"));
    assert!(
        sandbox
            .text("two ü/build/a.d")
            .contains("/two\\ ü/late/value.h")
    );
    assert!(
        sandbox
            .run("llvm-strings one/build/a.o")
            .lines()
            .any(|line| line == "../a.c")
    );
    assert!(build("two ü", "KFARM_DIR=$SANDBOX/cold", ""));
    assert!(sandbox.read("one/build/a.o") == sandbox.read("two ü/build/a.o"));
    // Another user's environment costs only the driver's run.
    assert!(build("two ü", "USER=another", "") && sandbox.stats()["source_hits"] == 2);

    let root = "-DROOT=\"$top\"";
    assert!(
        build("one", "", root)
            && build("one", "KFARM_MEMORY_LIMIT=1M", root)
            && build("two ü", "", root)
    );
    assert_eq!(sandbox.stats()["source_hits"], 3);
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
