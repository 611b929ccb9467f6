//! What the backend or lld rejects is blamed on a line.

use crate::sandbox::Sandbox;
use crate::toolchain::environment;

/// The kernels are small, so the two files share a piece.
fn two_files(sandbox: &Sandbox, statement: &str) {
    let kernel = |name: &str, statement: &str| {
        format!(
            "void {name}(double *a, int n) {{\n#pragma omp target map(a[:n])\n  {{\n    {statement}\n  }}\n}}\n"
        )
    };
    let sound: String = (0..9)
        .map(|number| kernel(&format!("sound{number}"), &format!("a[{number}] = n;")))
        .collect();
    sandbox.write("main.c", sound + "int main(void) {}\n");
    sandbox.write("bad.c", kernel("bad", statement));
}

/// Neither release has a library for the GPU that could do this.
const UNSUPPORTED: &str = "a[0] = __builtin_tan(a[1]);";

#[test]
fn a_failure_of_the_backend_has_its_line_and_reduces() {
    let sandbox = Sandbox::new();
    two_files(&sandbox, UNSUPPORTED);
    let ran = sandbox.try_run(
        "kfarm clang $AMD -O2 -fno-math-errno -c main.c bad.c; kfarm clang $AMD -O2 main.o bad.o",
    );
    assert!(
        ran.status == 1
            && ran
                .stderr
                .contains("bad.c:4:12: error: the device backend cannot compile this code: ")
            && ran
                .stderr
                .contains("bad.c:2:1: note: in the kernel in 'bad'")
            && !ran.stderr.contains("sound"),
        "{ran:?}"
    );

    let of_stock = sandbox
        .try_run("clang $AMD -O2 -fno-math-errno -c bad.c; kfarm clang $AMD -O2 main.o bad.o");
    assert!(
        of_stock.status == 1 && of_stock.stderr.contains("in the kernel in 'bad' at line 2"),
        "{of_stock:?}"
    );

    sandbox.run("kfarm reduce --kernel bad -- clang $AMD -O2 main.o bad.o");
    let reduced = sandbox.text("reduced.ll");
    let command = reduced
        .lines()
        .next()
        .unwrap()
        .strip_prefix("; Reproduce with: ")
        .unwrap();
    let again = sandbox.try_run(&format!("LLVM_DISABLE_SYMBOLIZATION=1 {command}"));
    assert!(
        again.status != 0 && reduced.contains("llvm.tan") && reduced.lines().count() < 25,
        "{reduced}"
    );
}

#[test]
fn an_undefined_function_has_its_line() {
    let sandbox = Sandbox::with("tests/crashes/omp-host-only-call.cpp");
    let ran = sandbox.try_run(&format!(
        "{} kfarm $CXX $AMD -O2 omp-host-only-call.cpp",
        environment(21)
    ));
    assert!(
        ran.status == 1
            && ran
                .stderr
                .contains("omp-host-only-call.cpp:4:54: error: 'label_length"),
        "{ran:?}"
    );
    assert!(!sandbox.path("a.out").exists());
}

#[test]
fn too_much_lds_is_blamed_on_its_variable() {
    let sandbox = Sandbox::new();
    two_files(&sandbox, "tile[n] = a[0]; a[1] = tile[n / 2];");
    let tile = "#pragma omp begin declare target device_type(nohost)
static double __attribute__((address_space(3), loader_uninitialized)) tile[9000];
#pragma omp end declare target\n";
    sandbox.write("bad.c", tile.to_owned() + &sandbox.text("bad.c"));
    for release in [19, 21] {
        let ran = sandbox.try_run(&format!(
            "{} kfarm $CC $AMD -O2 main.c bad.c",
            environment(release)
        ));
        assert!(
            ran.status == 1
                && ran
                    .stderr
                    .contains("bad.c:5:1: error: the kernel in 'bad' needs 72")
                && ran.stderr.contains("'tile' takes 72000 bytes"),
            "{ran:?}"
        );
    }
}
