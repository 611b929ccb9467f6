//! Warnings, colours and exit statuses are clang's, and each warning is shown once.

use crate::sandbox::Sandbox;
use crate::toolchain::tool;

const WARNS: &str = "int main(void) {\n  int unused, a = 0;\n#pragma omp target map(a)\n  a = 1.5;\n  return a;\n}\n";

fn with(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", source);
    sandbox
}

#[test]
fn warnings_read_as_those_of_one_pass() {
    let sandbox = with(WARNS);
    for colour in ["", "-fcolor-diagnostics", "-fno-caret-diagnostics"] {
        let one_pass = sandbox.try_run(&format!("clang -fopenmp -Wall {colour} -c a.c -Lunused"));
        assert_eq!(one_pass.stderr.matches("warning: ").count(), 3);
        for _cold_then_cached in 0..2 {
            let ran = sandbox.try_run(&format!(
                "kfarm clang $GPU --offload-arch=sm_75 -Wall {colour} -c a.c -Lunused"
            ));
            assert_eq!((ran.status, &ran.stderr), (0, &one_pass.stderr));
        }
    }
}

#[test]
fn a_terminal_gets_colour_unless_it_is_turned_off() {
    let sandbox = with(WARNS);
    let on_terminal = |command: String| {
        sandbox.run(&format!(
            "TERM=xterm {} -qec \"{command}\" /dev/null",
            tool("script").display()
        ))
    };
    for (before, flags, coloured) in [
        ("", "", true),
        ("", "-fno-color-diagnostics", false),
        ("TERM=dumb", "", false),
    ] {
        let ours = on_terminal(format!("{before} kfarm clang $GPU -Wall {flags} -c a.c"));
        assert_eq!(
            ours,
            on_terminal(format!("{before} clang -fopenmp -Wall {flags} -c a.c"))
        );
        assert_eq!(ours.contains('\x1b'), coloured);
    }
}

#[test]
fn an_error_is_clangs() {
    for (source, flags) in [
        ("int x = ;\n", ""),
        (WARNS, "-Wall -Werror"),
        ("#ifdef __NVPTX__\n#error no\n#endif\n", ""),
    ] {
        let sandbox = with(source);
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            let ran = sandbox.try_run(&format!("{launcher} clang $GPU {flags} -c a.c"));
            (ran.status, ran.stderr, sandbox.path("a.o").exists())
        });
        assert_eq!(ours, theirs);
        assert_eq!((ours.0, ours.2), (1, false));
    }
}

#[test]
fn a_warning_of_the_device_pass_alone_is_shown() {
    let sandbox = with("#warning both\n#ifdef __NVPTX__\n#warning device\n#endif\n");
    insta::assert_snapshot!(sandbox.run("kfarm clang $GPU -c a.c 2>&1 | grep -e 'warning: ' -e generated"), @r"
    a.c:1:2: warning: both [-W#warnings]
    a.c:3:2: warning: device [-W#warnings]
    2 warnings generated.
    ");
}

#[test]
fn a_cached_piece_repeats_its_warnings_under_the_real_names() {
    let sandbox = with(
        "void f(int *a) {\n#pragma omp target map(a[0 : 99])\n  { volatile int b[99]; b[*a] = 1; *a = b[a[1]]; }\n}\n",
    );
    let compile = "kfarm clang $GPU -O2 -Xcuda-ptxas -warn-lmem-usage -c a.c 2>&1";
    let cold = sandbox.run(compile);
    let kernel = sandbox.definitions("a.o")[0]
        .iter()
        .find(|name| name.ends_with("_f_l2"))
        .unwrap()
        .clone();
    assert!(
        cold.starts_with("ptxas warning") && cold.contains(&kernel) && !cold.contains("ptxas info"),
        "{cold}"
    );
    assert_eq!((sandbox.run(compile), sandbox.take_ptx().len()), (cold, 1));
}

#[test]
fn a_backend_warning_is_shown_once() {
    let body = "#pragma clang loop vectorize(enable)\n  for (int i = 0; a[i]; ++i) a[a[i]] += i;\n";
    let sandbox = with(&format!(
        "void f(int *a) {{\n#pragma omp target map(a[0 : 9])\n{{\n{body}}}\n}}\n"
    ));
    for flags in ["", "-g"] {
        let output = sandbox.run(&format!("kfarm clang $GPU -O2 {flags} -c a.c 2>&1"));
        assert_eq!(output.matches("loop not vectorized").count(), 1, "{output}");
        assert!(
            !output.contains("empty") && !output.contains('\x1b') && !output.contains("note:"),
            "{output}"
        );
    }
}

#[test]
fn pedantic_flags_find_nothing_in_kfarms_own_files() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    assert_eq!(
        sandbox.run(
            "kfarm clang $GPU -std=c99 -Weverything -pedantic-errors -Werror -c two-kernels.c 2>&1"
        ),
        ""
    );
}
