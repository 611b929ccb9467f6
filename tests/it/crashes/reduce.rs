//! `kfarm reduce` gives a small file, whose own first line reproduces the failure with stock tools.

use crate::sandbox::Sandbox;

fn reproduces(sandbox: &Sandbox, file: &str, failure: &str) {
    let text = sandbox.text(file);
    let command = text
        .lines()
        .next()
        .unwrap()
        .strip_prefix("; Reproduce with: ")
        .unwrap();
    let ran = sandbox.try_run(&format!(
        "export PATH=$PATH:$CUDA/bin LLVM_DISABLE_SYMBOLIZATION=1; {command}"
    ));
    assert!(ran.status != 0 && ran.stderr.contains(failure), "{ran:?}");
    assert!(
        text.contains("; llc: ") && text.contains("LLVM version 19") && text.lines().count() < 25,
        "{text}"
    );
}

#[test]
fn a_compile_that_crashes_the_backend() {
    let sandbox = Sandbox::with("tests/crashes/omp-fence.cpp");
    sandbox.run("kfarm reduce clang++ $GPU -O2 -c omp-fence.cpp");
    reproduces(&sandbox, "reduced.ll", "= AtomicFence");
    let ran = sandbox.try_run("kfarm reduce --kernel total -- clang++ $GPU -O2 -c omp-fence.cpp");
    assert!(
        ran.status == 1 && ran.stderr.starts_with("kfarm: error: no kernel fails"),
        "{ran:?}"
    );
}

#[test]
fn a_file_of_ir_that_ptxas_rejects() {
    let sandbox = Sandbox::with("tests/crashes/dynamic-alloca.ll");
    sandbox.run("kfarm reduce dynamic-alloca.ll --arch sm_70 --cuda $CUDA -o 'my $(case).ll'");
    reproduces(
        &sandbox,
        "my $(case).ll",
        "Alignment must be a power of two",
    );
    assert!(
        sandbox
            .text("my $(case).ll")
            .contains("; ptxas: Cuda compilation tools")
    );
}
