//! The example project builds through CMake, and an edit recompiles one kernel.

use crate::sandbox::Sandbox;

fn configure(sandbox: &Sandbox, generator: &str, flags: &str) {
    let tools = "-DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_LAUNCHER=kfarm";
    sandbox
        .run(&format!("cmake -G '{generator}' -B build {tools} -DOFFLOAD_FLAGS=\"{flags}\"; cmake --build build -j 4"));
}

#[test]
fn it_solves_its_problem_on_the_cpu_target() {
    let sandbox = Sandbox::with("examples/poisson");
    configure(&sandbox, "Unix Makefiles", "$CPU");
    assert!(
        sandbox
            .run("build/poisson")
            .contains("on the device: correct")
    );
    sandbox.write(
        "kernels.cpp",
        sandbox
            .text("kernels.cpp")
            .replace("4 * in[at]", "5 * in[at]"),
    );
    sandbox.run("cmake --build build");
    assert_eq!(
        sandbox.try_run("build/poisson").status,
        1,
        "the example must notice a wrong kernel"
    );
}

#[test]
fn an_edit_reaches_ptxas_for_one_kernel() {
    let sandbox = Sandbox::with("examples/poisson");
    configure(&sandbox, "Ninja", "$GPU");
    sandbox.take_ptx();
    sandbox.write(
        "kernels.cpp",
        sandbox
            .text("kernels.cpp")
            .replace("4 * in[at]", "in[at] * 2 * 2"),
    );
    sandbox.run("cmake --build build");
    assert_eq!(sandbox.take_ptx().len(), 1);
    assert!(sandbox.run("cmake --build build").contains("no work to do"));
}
