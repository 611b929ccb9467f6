//! Command lines, as people and build tools write them.

use crate::sandbox::Sandbox;

#[test]
fn commands_with_nothing_to_do_run_unchanged() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("clang $GPU -c two-kernels.c -o stock.o");
    let commands = [
        "clang --version",
        "clang $GPU -E two-kernels.c",
        "clang $GPU -MM two-kernels.c",
        "clang $GPU -fsyntax-only two-kernels.c",
        "clang $GPU -S two-kernels.c -o out && md5sum out",
        "clang $GPU -emit-llvm -c two-kernels.c -o out && md5sum out",
        "clang $GPU --offload-device-only -c two-kernels.c -o out && llvm-nm out",
        "clang $GPU stock.o -o out && test -x out",
        "clang $GPU -c missing.c",
        "clang $GPU --no-such-flag -c two-kernels.c",
        "clang -fopenmp -c two-kernels.c -o out && md5sum out",
        "clang -x c -c - -o out < two-kernels.c && md5sum out",
        "gcc -fopenmp -frandom-seed=1 -c two-kernels.c -o out && md5sum out",
        "gcc $GPU -c two-kernels.c",
        "printf '[%s]' --help '' '$x' -- --offload-arch=sm_80",
        "sh -c 'exit 42'",
    ];
    for command in commands {
        let [ours, theirs] = ["kfarm", "env"]
            .map(|launcher| sandbox.try_run(&format!("rm -f out; {launcher} {command}")));
        assert_eq!(
            (ours.status, ours.stdout, ours.stderr),
            (theirs.status, theirs.stdout, theirs.stderr),
            "{command}"
        );
    }
    assert_eq!(sandbox.stats()["compiles"], 0);
}

#[test]
fn a_missing_compiler_is_named() {
    let ran = Sandbox::new().try_run("kfarm clang+++ $GPU -c a.cpp");
    assert_eq!(ran.status, 127);
    insta::assert_snapshot!(ran.stderr, @r"
    kfarm: error: cannot run clang+++: No such file or directory (os error 2)
    kfarm: hint: the first word must be a compiler, as in `kfarm clang++ -c a.cpp`, or a command from `kfarm --help`
    ");
}

#[test]
fn other_spellings_give_the_same_object() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("kfarm clang $GPU -O2 -c two-kernels.c -o plain.o; echo \"$GPU @inner\" > outer; echo -O2 -c > inner");
    let old_style = "-fopenmp=libomp -fopenmp-targets=nvptx64-nvidia-cuda -Xopenmp-target -march=sm_80 --cuda-path=$CUDA";
    let commands = [
        "clang @outer two-kernels.c -o out.o".to_owned(),
        "env clang $GPU -O2 -c -oout.o -- two-kernels.c".to_owned(),
        format!("clang {old_style} -O2 -c two-kernels.c -o out.o"),
        "clang $GPU -O2 -c two-kernels.c -o /dev/stdout | cat > out.o".to_owned(),
    ];
    for command in commands {
        sandbox.run(&format!("rm -f out.o; kfarm {command}"));
        assert!(
            sandbox.read("out.o") == sandbox.read("plain.o"),
            "{command}"
        );
    }
}

#[test]
fn names_and_line_endings_are_just_text() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let source = sandbox.text("two-kernels.c");
    let sources = [
        format!("\u{feff}{}", source.replace('\n', "\r\n")),
        source.replace("int main", "int größe").replace(
            "// ",
            "int größe(void); int main(void) { return größe(); } // ",
        ),
    ];
    for (folder, source) in ["a b/$(touch x)\"", "größe {#}"].into_iter().zip(sources) {
        sandbox.write(&format!("{folder}/it's.c"), source);
        let mut command = sandbox.command(
            "export TMPDIR=\"$SANDBOX/$FOLDER\"; kfarm clang $CPU -g -MD -c \"$FOLDER/it's.c\" -o \"$FOLDER/a.o\"
             unset TMPDIR; cp \"$FOLDER/a.o\" a.o; clang $CPU a.o; ./a.out",
        );
        assert!(
            command.env("FOLDER", folder).status().unwrap().success(),
            "{folder}"
        );
    }
    sandbox.run(
        "name=$(printf 'latin\\351.c'); cp two-kernels.c $name; kfarm clang $CPU -g $name; ./a.out",
    );
    assert!(!sandbox.path("x").exists());
    assert_eq!(sandbox.stats()["kernels"], 6);
}

#[test]
fn a_headers_kernels_get_the_same_names_in_any_folder() {
    let sandbox = Sandbox::with("tests/programs/header-kernels");
    let compile = "mkdir -p 'sys {tem}'; cp ../kernels.h 'sys {tem}'; cp ../main.cpp .; kfarm clang++ $CPU -isystem 'sys {tem}' -MMD -c main.cpp";
    sandbox.run(&format!(
        "for folder in one two; do (mkdir $folder; cd $folder; {compile}); done"
    ));
    assert!(sandbox.read("one/main.o") == sandbox.read("two/main.o"));
}

#[test]
fn one_sources_error_does_not_stop_the_others_but_stops_the_link() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("bad.c", "int x = ;\n");
    assert_eq!(
        sandbox
            .try_run("kfarm clang $CPU -c bad.c two-kernels.c")
            .status,
        1
    );
    assert_eq!(
        sandbox
            .try_run("kfarm clang $CPU bad.c two-kernels.c")
            .status,
        1
    );
    assert_eq!(
        ["two-kernels.o", "bad.o", "a.out"].map(|name| sandbox.path(name).exists()),
        [true, false, false]
    );
}

#[test]
fn a_failed_link_ends_as_clangs_does() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let [ours, theirs] = ["kfarm", ""]
        .map(|launcher| sandbox.try_run(&format!("{launcher} clang $CPU two-kernels.c -lnothing")));
    assert_eq!((ours.status, ours.stderr), (theirs.status, theirs.stderr));
    assert_eq!(ours.status, 1);
}

#[test]
fn the_object_obeys_the_umask() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    assert_eq!(
        sandbox.run("umask 027; kfarm clang $CPU -c two-kernels.c; stat -c %a two-kernels.o"),
        "640\n"
    );
}

#[test]
fn make_rebuilds_after_an_edit_to_a_header_of_any_pass() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "#ifdef __NVPTX__\n#include \"gpu #1.h\"\n#else\n#include \"host$.h\"\n#endif\n",
    );
    sandbox.write(
        "Makefile",
        "CFLAGS = $(GPU) -MMD -MP\na.o: a.c\n-include a.d\n",
    );
    let make = "make CC='kfarm clang'";
    sandbox.run(&format!("touch 'gpu #1.h' 'host$.h'; {make}; {make} -q"));
    assert_eq!(
        sandbox.text("a.d"),
        "a.o: a.c host$$.h gpu\\ \\#1.h\nhost$$.h:\ngpu\\ \\#1.h:\n"
    );
    for header in ["gpu #1.h", "host$.h"] {
        assert_eq!(
            sandbox.try_run(&format!("{make} -q -W '{header}'")).status,
            1,
            "{header}"
        );
    }
}

#[test]
fn ordinary_flags_need_no_fallback() {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    let flags = [
        "-O3 -march=native -mtune=native -funroll-loops -fomit-frame-pointer -fno-math-errno -fstrict-aliasing -pipe",
        "-Ofast -Wno-deprecated-ofast -std=c++20 -fno-exceptions -fno-rtti -pthread -fvisibility-inlines-hidden",
        "-Og -g3 -gdwarf-4 -fstandalone-debug -ffile-prefix-map=$SANDBOX=. -fno-omit-frame-pointer -grecord-command-line",
        "-O2 -gline-tables-only -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fno-plt -fwrapv -fno-strict-aliasing",
        "-O2 -fopenmp-cuda-mode -fopenmp-version=51 -fopenmp-assume-no-nested-parallelism -fopenmp-offload-mandatory",
        "-O2 -mllvm -inline-threshold=500 -ftemplate-depth=900 -ferror-limit=3 -fmessage-length=80 -include cstddef",
        "-O1 -Xarch_host -fsanitize=undefined -Xarch_device -O3 -fno-builtin -ffunction-sections -fPIC",
    ];
    for flags in flags {
        sandbox.run(&format!("kfarm clang++ $GPU {flags} -c main.cpp"));
        assert_eq!(sandbox.kernels("main.o").len(), 2, "{flags}");
    }
}
