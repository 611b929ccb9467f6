//! Random changes to small projects. `scripts/bench differential` makes 100,000 of them.

#[path = "../../benches/differential/changes.rs"]
mod changes;
#[path = "../../benches/differential/projects.rs"]
mod projects;
#[path = "../../benches/differential/steps.rs"]
mod steps;

use crate::sandbox::{QUICK_LINK, Sandbox};
use crate::thorough::is_thorough;
use crate::toolchain::from_conda;
use projects::*;

fn check(project: &Project, variables: &str, seed: u64, count: usize) {
    let count = if is_thorough() { 2 * count } else { count };
    let sandbox = Sandbox::new();
    let nvcc = from_conda("nvcc", "cuda-nvcc-impl");
    let tools = format!(
        "CLANG=clang NVCC={} GPU=\"$BARE_GPU {QUICK_LINK}\"",
        nvcc.display()
    );
    let shell = |script: &str| sandbox.command(&format!("export {tools} {variables}; {script}"));
    steps::run(&shell, &sandbox.path("tree"), project, seed, count).unwrap();
}

#[test]
fn clang_gives_stocks_outputs_after_each() {
    check(&CLANG, "", 1, 60);
}

#[test]
fn gcc_gives_stocks_outputs_after_each() {
    check(&GCC, "KFARM_CHECK=0.2", 2, 60);
}

#[test]
fn ptrace_sees_each_too() {
    check(&GCC, "KFARM_WATCH=ptrace", 3, 60);
}

#[test]
fn so_does_gfortran_with_its_modules() {
    check(&GFORTRAN, "", 4, 30);
}

#[test]
fn so_does_nvcc() {
    check(&NVCC, "", 5, 5);
}

#[test]
fn so_do_offload_files_and_their_links() {
    check(&OFFLOAD_AND_LINK, "", 6, 8);
}

#[test]
fn so_do_precompiled_headers() {
    check(&PRECOMPILED, "", 7, 8);
}
