//! Random changes to a small tree. `scripts/bench differential` makes 10,000 of them.

#[path = "../../../benches/differential/changes.rs"]
mod changes;

use crate::sandbox::Sandbox;

fn check(compiler: &str, method: &str, seed: u64) {
    let sandbox = Sandbox::new();
    let shell = |script: &str| sandbox.command(&format!("export KFARM_WATCH={method}; {script}"));
    let hits = changes::run(&shell, &sandbox.path("tree"), compiler, seed, 100).unwrap();
    assert!((20..90).contains(&hits), "{hits}");
}

#[test]
fn clang_gives_stocks_outputs_after_each() {
    check("clang", "notify", 1);
}

#[test]
fn gcc_gives_stocks_outputs_after_each() {
    check("gcc", "notify", 2);
}

#[test]
fn ptrace_sees_each_too() {
    check("gcc", "ptrace", 3);
}
