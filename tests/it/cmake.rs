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

#[test]
fn a_fortran_link_goes_through_kfarm_too() {
    let sandbox = Sandbox::new();
    sandbox.write("a.f90", "end\n");
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(a Fortran)\ninclude(./Kfarm.cmake)\n\
         kfarm_enable(BASE_DIR \"it's $here\")\nadd_executable(a a.f90)\n",
    );
    let log = sandbox.run(
        "kfarm cmake >Kfarm.cmake; mkdir \"it's \\$here\"; FC=gfortran cmake -G Ninja -B build >/dev/null
        KFARM_LOG=debug ninja -C build",
    );
    assert!(
        log.lines()
            .any(|line| line.contains("the command is") && line.ends_with(" -o a")),
        "{log}"
    );
}

#[test]
fn the_cmake_module_caches_fortran_under_ninja_and_make() {
    for (compiler, generator) in [
        ("gfortran", "Ninja"),
        ("gfortran", "Unix Makefiles"),
        ("flang-new-19", "Unix Makefiles"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p Fortran C)\nadd_executable(app a.f90 m.f90 b.c)\n");
        sandbox.write("m.f90", "module m\ninteger, parameter :: v = 3\nend\n");
        sandbox.write("a.f90", "use m\nprint '(i0)', v\nend\n");
        sandbox.write("b.c", "int b;\n");

        let build = "cmake --build build >&2; build/app";
        let printed = sandbox.run(&format!(
            "FC={compiler} cmake -G '{generator}' -B build -DCMAKE_PROJECT_INCLUDE={} >&2
            {build}; cmake --build build --target clean >&2; {build}; sleep 0.05; sed -i s/3/4/ m.f90; {build}",
            repository("cmake/Kfarm.cmake").display()
        ));
        assert_eq!(printed, "3\n3\n4\n");
        let stats = sandbox.stats();
        assert_eq!(
            [&stats["plain_hits"], &stats["plain_misses"]],
            [3, 5],
            "{compiler} {generator}: {stats}"
        );
        assert!(
            sandbox
                .run("kfarm explain build/CMakeFiles/app.dir/a.f90.o")
                .contains("m.mod changed")
        );
    }
}
