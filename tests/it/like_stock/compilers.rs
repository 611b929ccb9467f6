//! Fortran, CUDA, HIP, and OpenMP offload by other compilers and for other GPUs.

use super::{check_with, compare, hits};
use crate::sandbox::Sandbox;
use crate::toolchain::{from_conda, repository, tool};
use serde_json::json;

const FORTRAN: [&str; 2] = ["gfortran", "flang-new-19"];

#[test]
fn a_module_is_an_output_and_an_input_and_keeps_its_time() {
    let script = r##"
        module() { put m.f90 'module m' "character(*), parameter :: v = 'MARK_$1'" 'contains' 'subroutine s' "print *, $2" 'end' 'end'; }
        put a.f90 'use m' 'print *, v' 'end'; mkdir mods
        build() { cc -Jmods -c m.f90; go "$1 $(find mods -name m.mod -mtime +1 | wc -l)" -Imods -c a.f90; touch -d 2020-01-01 mods/m.mod; }
        module 1 1; build first; rm mods/m.mod; build clean; build kept
        module 2 1; build interface; module 1 1; build back"##;
    for compiler in FORTRAN {
        tool(compiler);
        let expected = "first 0 0 MARK_1; clean 0 0 MARK_1; kept 1 0 MARK_1; interface 0 0 MARK_2; back 0 0 MARK_1";
        check_with(&format!("CC={compiler}"), script, expected, 6);
    }
}

#[test]
fn fortran_sees_its_includes_and_the_clock() {
    let script = r##"
        put a.F90 "include 'v.inc'" 'end'; put when.F90 'print *, __TIME__' 'end'
        for n in 1 1 2; do put v.inc "print *, 'MARK_$n'"; go $n -c a.F90; cc -c when.F90; done"##;
    for compiler in FORTRAN {
        let stats = check_with(
            &format!("CC={compiler}"),
            script,
            "1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2",
            1,
        );
        assert_eq!(stats["uncached"], json!({ "clock": 3 }));
    }
}

#[test]
fn the_cmake_module_caches_fortran_under_ninja_and_make() {
    for (compiler, generator) in [
        (FORTRAN[0], "Ninja"),
        (FORTRAN[0], "Unix Makefiles"),
        (FORTRAN[1], "Unix Makefiles"),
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

/// Edits a header that only the device pass reads, and prints whether the object then changed.
fn device_only_edit(test: &str, kernel: &str, flags: &str) -> String {
    format!(
        r##"put a.src '#ifdef {test}' '#include "device.h"' '#else' '#define V 0' '#endif' {kernel}
        for n in 1 1 2; do put device.h "#define V 0x4b52414d3${{n}}5f5f5f"; rm -f a.o; cc {flags} -c a.src -o a.o; grep -ac ___${{n}}MARK a.o; done"##
    )
}

const CUDA_VARIABLE: &str = "'__attribute__((device)) unsigned long v = V;'";
const OPENMP_VARIABLE: &str =
    "'#pragma omp declare target' 'unsigned long v = V;' '#pragma omp end declare target'";

#[test]
fn an_edit_that_only_a_device_pass_sees_makes_a_miss() {
    let nvcc = from_conda("nvcc", "cuda-nvcc-impl");
    for (compiler, test, kernel, flags) in [
        (
            nvcc.to_str().unwrap(),
            "__CUDA_ARCH__",
            CUDA_VARIABLE,
            "-x cu -arch=sm_80 -Xfatbin -compress=false",
        ),
        (
            "clang++",
            "__CUDA_ARCH__",
            CUDA_VARIABLE,
            "-x cuda --offload-arch=sm_80 --cuda-path=$CUDA -nocudainc",
        ),
        (
            "clang++",
            "__HIP_DEVICE_COMPILE__",
            CUDA_VARIABLE,
            "-x hip --offload-arch=gfx90a -nogpulib -nogpuinc",
        ),
    ] {
        let stats = check_with(
            &format!("CC={compiler}"),
            &device_only_edit(test, kernel, flags),
            "1; 1; 1",
            1,
        );
        assert_eq!(stats["fallbacks"], json!({}));
    }
}

#[test]
fn openmp_for_amd_follows_its_device_pass() {
    let flags = "-x c -fopenmp --offload-arch=gfx90a -nogpulib";
    let script = device_only_edit("__AMDGPU__", OPENMP_VARIABLE, flags).replace(
        "grep -ac ___${n}MARK a.o",
        "clang-offload-packager a.o --image=file=a.bc,arch=gfx90a; llvm-dis a.bc -o - | grep '^@v ='",
    );
    let (printed, stats) = compare("CC=clang", &script);
    let lines: Vec<&str> = printed.lines().collect();
    assert!(
        lines[0] == lines[1] && lines[1] != lines[2] && hits(&stats) == 1,
        "{printed} {stats}"
    );
    assert_eq!(stats["whole_modules"], json!({}));
}

#[test]
fn gcc_offloads_from_the_cache() {
    let script = r##"
        unset LIBRARY_PATH LD_LIBRARY_PATH
        put a.c '#include "v.h"' 'int main(void) { int x = 0;' '#pragma omp target map(x)' 'x = V;' 'return x; }'
        for n in 3 3 4; do
            put v.h "#define V $n"; cc -fopenmp -foffload=nvptx-none -c a.c; cc -fopenmp -foffload=nvptx-none a.o
            OMP_TARGET_OFFLOAD=DISABLED ./a.out; echo $? $(grep -ac '\.entry' a.out)
        done"##;
    check_with("CC=gcc", script, "3 1; 3 1; 4 1", 1);
}

#[test]
fn a_precompiled_header_is_an_output_of_gcc_and_an_input() {
    let script = r##"
        put a.c '#include "all.h"' 'char a[] = V;'
        for n in 1 1 2; do
            put all.h "#define V \"MARK_$n\""; rm -f all.h.gch; cc -c all.h; put all.h '#error not precompiled'; go $n -c a.c
        done"##;
    check_with("CC=gcc", script, "1 0 MARK_1; 1 0 MARK_1; 2 0 MARK_2", 2);
}

#[test]
fn a_header_that_clang_precompiles_fits_the_times_of_its_files() {
    let script = r##"
        put a.c 'char a[] = V;'; put all.h '#define V "MARK_1"'
        for year in 2020 2021; do touch -d $year-01-01 all.h; cc -x c-header -c all.h -o all.pch; go $year -include-pch all.pch -c a.c; done"##;
    let stats = check_with("CC=clang", script, "2020 0 MARK_1; 2021 0 MARK_1", 0);
    assert_eq!(stats["uncached"], json!({ "file-times": 2 }));
}
