//! nvlink's errors get a line and a kernel.

use super::own_messages;
use crate::sandbox::Sandbox;
use crate::thorough;

fn errors(sandbox: &Sandbox, command: &str) -> String {
    assert!(
        sandbox.try_run(command).stderr.contains("nvlink error"),
        "{command}"
    );
    let ran = sandbox.try_run(&format!("kfarm {command}"));
    assert!(
        ran.status == 1 && !sandbox.path("a.out").exists(),
        "{ran:?}"
    );
    own_messages(&ran.stderr)
}

#[test]
fn an_undefined_symbol_has_its_caller_and_kernel() {
    let sandbox = Sandbox::with("tests/crashes");
    let commands = [
        "-O2 omp-host-only-call.cpp",
        "-O0 omp-host-only-call.cpp",
        "-O0 omp-complex-multiply.cpp",
    ];
    let [optimised, plain, complex] =
        commands.map(|words| errors(&sandbox, &format!("clang++ $GPU {words}")));
    assert_eq!(optimised, plain);
    insta::assert_snapshot!(plain + &complex);
}

#[test]
fn shared_memory_is_blamed_on_the_one_kernel_that_uses_it() {
    let sandbox = Sandbox::with("tests/crashes/omp-too-much-shared.cpp");
    for level in ["-O0", "-O2"] {
        let said = errors(
            &sandbox,
            &format!("clang++ $GPU {level} omp-too-much-shared.cpp"),
        );
        let parts = [
            ":10:1: error: the kernel in 'guilty(int*, int)' needs 26",
            "limit is 167936",
            "'tile' takes 262144 bytes",
        ];
        assert!(
            parts.iter().all(|part| said.contains(part)) && said.matches("error: ").count() == 1,
            "{said}"
        );
    }
}

#[test]
fn a_call_is_followed_into_an_archive_from_another_folder() {
    let sandbox = Sandbox::new();
    let declared = "#pragma omp declare target\nint helper(int);\nint missing(int);\n#pragma omp end declare target\n";
    sandbox.write(
        "lib/helper.c",
        format!("{declared}int helper(int x) {{ return missing(x) + 1; }}\n"),
    );
    sandbox.write(
        "main.c",
        format!(
            "{declared}int main(int n, char **) {{\n#pragma omp target map(n)\n  n = helper(n);\n  return n;\n}}\n"
        ),
    );
    sandbox.run(
        "(cd lib; kfarm clang $GPU -O2 -c helper.c; llvm-ar rc libh.a helper.o); kfarm clang -w $GPU -O2 -c main.c",
    );
    let stderr = sandbox.try_run("kfarm clang $GPU main.o -Llib -lh").stderr;
    insta::assert_snapshot!(own_messages(
        &stderr.replace(&sandbox.path("").display().to_string(), "")
    ));
}

#[test]
fn an_object_from_another_checkout_is_explained_by_this_ones_source() {
    let sandbox = Sandbox::with("tests/crashes/omp-host-only-call.cpp");
    let compile = "export KFARM_BASE_DIR=$PWD; kfarm clang++ $GPU -c omp-host-only-call.cpp";
    sandbox.run(&format!(
        "mkdir one two; cp *.cpp one; cp *.cpp two; sleep 0.05; (cd one; {compile}); rm -r one"
    ));
    let stderr = sandbox
        .try_run(&format!("cd two; {compile}; kfarm clang++ $GPU *.o"))
        .stderr;
    assert!(
        stderr.contains("\nomp-host-only-call.cpp:4:54: error: ")
            && sandbox.stats()["source_hits"] == 1,
        "{stderr}"
    );
}

#[test]
fn constant_memory_is_blamed_on_each_files_tables() {
    let sandbox = Sandbox::new();
    let source = "static double look_up(int i) {
#ifdef __NVPTX__
  static const __attribute__((address_space(4))) double table_X[5120] = {1, 2, [5119] = 3};
  return table_X[i];
#endif
  return 0;
}
void use_X(double *a, int i) {
#pragma omp target map(a[:1])
  a[0] = look_up(i);
}
";
    sandbox.write("a.c", source.replace("_X", "_a") + "int main(void) {}\n");
    sandbox.write("b.c", source.replace("_X", "_b"));
    insta::assert_snapshot!(errors(&sandbox, "clang $GPU -O2 a.c b.c"));
}

#[test]
fn a_static_local_that_is_at_fault_has_its_line() {
    let sandbox = Sandbox::new();
    let source = |declaration| {
        format!(
            "int on_host(int);\nstatic int pick(int i) {{\n  i *= 2;\n  {declaration}\n  return ++culprit[i] != 0;\n}}\n\
             int main(int n, char **words) {{\n#pragma omp target map(n)\n  n = pick(n);\n  return n;\n}}\n"
        )
    };
    let cases = [
        (
            "static char *culprit[2] = {(char *)on_host};",
            "uses 'on_host', which has no definition",
        ),
        (
            "static __attribute__((address_space(7))) int culprit[2];",
            "PTX: 7, in the variable 'pick.culprit'",
        ),
        (
            "static __attribute__((address_space(3))) int tile; static int *culprit[2] = {(int *)&tile};",
            "not in .global or .const state space, in the variable 'pick.culprit'",
        ),
    ];
    for (declaration, cause) in cases {
        sandbox.write("a.c", source(declaration));
        for flags in thorough::cases(["-O2"], ["-O0", "-O0 -foffload-lto"]) {
            let ran = sandbox.try_run(&format!("kfarm clang $GPU {flags} a.c"));
            let is_blamed =
                |line: &str| line.starts_with("a.c:4:3: error: ") && line.contains(cause);
            assert!(
                ran.status == 1 && ran.stderr.lines().any(is_blamed),
                "{flags}: {}",
                ran.stderr
            );
        }
    }
}
