//! `kfarm doctor --gpu`, with the simulator for a GPU, and the doctor's check of CUDA's release.

use crate::sandbox::{QUICK_LINK, STOCK_PTXAS, Sandbox};
use crate::toolchain::{repository, unpacked};

/// It changes a constant of one program in kfarm's pieces, and leaves the stock compiler's alone.
const SPOILING_PTXAS: &str = r#"#!/bin/sh
[ -e piece.s ] || exec "$SANDBOX/stock-ptxas" "$@"
sed -i '/^\.visible \.global .* strong_file_is_linked = 1;/s/= 1/= 5/' piece.s
exec "$SIM_CUDA/bin/ptxas" "$@"
"#;

#[test]
fn it_runs_every_program_both_ways_and_finds_the_one_that_is_wrong() {
    let sandbox = Sandbox::new();
    sandbox.write_script("stock-ptxas", STOCK_PTXAS);
    sandbox.write_script("spoiling-ptxas", SPOILING_PTXAS);
    let ran = sandbox.try_run(&format!(
        "simulate kfarm doctor clang --gpu --cuda-path=$SIM_CUDA --ptxas-path=$PWD/spoiling-ptxas {QUICK_LINK}"
    ));
    let programs = std::fs::read_dir(repository("tests/programs"))
        .unwrap()
        .count();
    assert_eq!(
        ran.stdout
            .matches(": right, and the same as stock\n")
            .count(),
        programs - 1,
        "{}",
        ran.stdout
    );
    assert!(
        ran.status == 1 && ran.stdout.matches("FAIL").count() == 1,
        "{}",
        ran.stdout
    );
    assert!(
        ran.stdout
            .contains("FAIL  weak functions: right with stock, but not with kfarm"),
        "{}",
        ran.stdout
    );
    assert_eq!(
        ran.stdout.matches(" ms with kfarm (").count(),
        4,
        "{}",
        ran.stdout
    );
    assert!(sandbox.files("tmp").is_empty());
}

#[test]
fn it_says_so_if_there_is_no_gpu_or_another_one() {
    let sandbox = Sandbox::new();
    // An empty library stands in front of any real driver.
    sandbox.run("clang -shared -x c /dev/null -o libcuda.so.1");
    let none = sandbox.try_run(
        "LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH kfarm doctor --gpu clang --cuda-path=$CUDA",
    );
    assert!(
        none.status == 1 && none.stdout.contains("FAIL  GPU: there is no CUDA driver"),
        "{none:?}"
    );
    let other = sandbox
        .try_run("simulate kfarm doctor --gpu clang --cuda-path=$SIM_CUDA --offload-arch=sm_90");
    assert!(
        other.status == 1 && other.stdout.contains("code does not run on this sm_80"),
        "{other:?}"
    );
}

#[test]
fn clang_19_with_cuda_13_is_refused() {
    let ran = Sandbox::new().try_run(&format!(
        "kfarm doctor clang --cuda-path={}",
        unpacked("cuda-13").display()
    ));
    let cause = "cannot read the GPU images that CUDA 13 writes";
    assert!(
        ran.status == 1 && ran.stdout.contains(cause) && ran.stdout.contains("hint: use CUDA 12"),
        "{ran:?}"
    );
}

#[test]
fn a_toolkit_that_is_a_tree_of_links_gets_a_hint_that_works() {
    let sandbox = Sandbox::new();
    // As in a Spack view, ptxas really lies in a package that has no libdevice.
    sandbox.run(
        "mkdir -p package/bin view/bin
        cp -L $CUDA/bin/ptxas package/bin
        ln -s $PWD/package/bin/ptxas $CUDA/bin/nvlink view/bin
        ln -s $CUDA/{include,nvvm,lib64} view",
    );
    // Clang would otherwise fall back on a toolkit in /usr/local, on a machine that has one.
    let doctor = "PATH=$PWD/view/bin:$PATH kfarm doctor clang --cuda-path=/nowhere";
    let ran = sandbox.try_run(doctor);
    let flag = format!("--cuda-path={}", sandbox.path("view").display());
    assert!(
        ran.status == 1 && ran.stdout.contains("CUDA is on PATH") && ran.stdout.contains(&flag),
        "{ran:?}"
    );
    sandbox.run(&format!("{doctor} {flag}"));
}

#[test]
fn json_is_the_doctors_own_flag_wherever_it_stands() {
    let sandbox = Sandbox::new();
    let healthy = sandbox.json("kfarm doctor clang --cuda-path=$CUDA --json");
    let findings = healthy["findings"].as_array().unwrap();
    assert!(
        healthy["healthy"] == true && findings.len() == 6,
        "{healthy}"
    );
    assert!(findings.iter().all(|finding| finding["verdict"] == "ok"));

    let ran = sandbox.try_run("KFARM_SLOTS=2 kfarm doctor --json no-such-clang");
    assert_eq!(ran.status, 1);
    insta::assert_snapshot!(ran.stdout.replace(sandbox.path("").to_str().unwrap(), ""));
}

#[test]
fn it_says_when_compilers_cannot_be_watched() {
    let doctor = Sandbox::new().try_run("KFARM_WATCH=off kfarm doctor no-clang");
    assert!(
        doctor
            .stdout
            .contains("warn  inputs: compilers cannot be watched"),
        "{doctor:?}"
    );
}

#[test]
fn it_tries_other_compilers_in_their_own_language_also_behind_a_wrapper() {
    let sandbox = Sandbox::new();
    for (compiler, file) in [
        ("g++", "trial.c"),
        ("mpicc.mpich", "trial.c"),
        ("gfortran", "trial.f90"),
        ("mpif90.mpich", "trial.f90"),
        ("flang-new-19", "trial.f90"),
    ] {
        let said = sandbox.run(&format!("kfarm doctor {compiler}"));
        assert!(
            said.contains(&format!("compiles {file}, and a repeat is a hit")),
            "{said}"
        );
    }
}
