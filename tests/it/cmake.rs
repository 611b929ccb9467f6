//! The three ways to put kfarm into a CMake build set both launchers.

use crate::sandbox::Sandbox;
use crate::toolchain::repository;

/// Device LTO shows that the link went through kfarm too.
fn builds(sandbox: &Sandbox, configure: &str) {
    sandbox.run(&format!(
        "CXX=clang++ cmake {configure} -DOFFLOAD_FLAGS=\"$CPU -foffload-lto\"; cmake --build build; build/poisson"
    ));
    assert_eq!(
        [&sandbox.stats()["compiles"], &sandbox.stats()["lto_links"]],
        [2, 1]
    );
}

#[test]
fn the_module_works_with_ninja_and_with_make_and_from_another_checkout() {
    let checkouts = [(); 2].map(|()| Sandbox::with("examples/poisson"));
    let enable = "include(Kfarm)\nkfarm_enable(REQUIRED)\nadd_library";
    for (sandbox, generator) in checkouts.iter().zip(["Ninja", "Unix Makefiles"]) {
        sandbox.write(
            "CMakeLists.txt",
            sandbox
                .text("CMakeLists.txt")
                .replace("add_library", enable),
        );
        sandbox.write("kfarm.toml", "base_dir = '.'\n");
        sandbox.run("mkdir modules; kfarm cmake >modules/Kfarm.cmake");
        builds(
            sandbox,
            &format!("-G '{generator}' -B build -DCMAKE_MODULE_PATH=$PWD/modules"),
        );
    }
    let [first, second] = &checkouts;
    second.run(&format!(
        "touch *.h; KFARM_DIR={} cmake --build build; build/poisson",
        first.path("cache").display()
    ));
    assert_eq!(first.stats()["source_hits"], 2);
}

#[test]
fn a_project_needs_no_change() {
    let sandbox = Sandbox::with("examples/poisson");
    builds(
        &sandbox,
        &format!(
            "-B build -DCMAKE_PROJECT_INCLUDE={}",
            repository("cmake/Kfarm.cmake").display()
        ),
    );
}

#[test]
fn the_preset_works() {
    builds(&Sandbox::with("examples/poisson"), "--preset kfarm");
}
