//! Compares kfarm with the stock compilers after 10,000 random changes:
//! `scripts/bench differential`.

mod changes;
#[path = "../setup/variables.rs"]
mod variables;

use std::error::Error;
use std::path::Path;
use std::process::Command;

const RUNS: u64 = 20;
const STEPS: usize = 500;

fn shell(script: &str, cache: &Path, method: &str) -> Command {
    let mut command = Command::new("bash");
    let setup = "ulimit -v 4194304 -t 60; kfarm() { \"$PROGRAM\" \"$@\"; }";
    command.args(["-c", &format!("{setup}; {script}")]);
    command
        .env("PROGRAM", env!("CARGO_BIN_EXE_kfarm"))
        .env("KFARM_DIR", cache);
    command
        .env("KFARM_STRICT", "1")
        .env("KFARM_WATCH", method)
        .env_remove("KFARM_URL");
    command
}

fn main() -> Result<(), Box<dyn Error>> {
    let clang = variables::variable("KFARM_TEST_CLANG")?;
    println!(
        "| seed | compiler | watched through | steps with stock's outputs | hits |\n|---|---|---|---|---|"
    );
    for seed in 0..RUNS {
        let compiler = if seed % 2 == 0 { &clang } else { "gcc" };
        let method = if seed % 5 == 0 { "ptrace" } else { "notify" };
        let folder = tempfile::tempdir()?;
        let cache = folder.path().join("cache");
        let tree = folder.path().join("tree");
        let hits = changes::run(
            &|script| shell(script, &cache, method),
            &tree,
            compiler,
            seed,
            STEPS,
        )?;
        println!("| {seed} | {compiler} | {method} | {STEPS} | {hits} |");
    }
    Ok(())
}
