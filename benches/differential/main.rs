//! Compares kfarm with the stock compilers after 10,000 random changes:
//! `scripts/bench differential`.

mod changes;
#[path = "../setup/variables.rs"]
mod variables;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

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

/// Makes one run, and prints its row.
fn run(seed: u64, clang: &str) -> Result<(), Box<dyn Error>> {
    let compiler = if seed.is_multiple_of(2) { clang } else { "gcc" };
    let method = if seed.is_multiple_of(5) {
        "ptrace"
    } else {
        "notify"
    };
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
    Ok(())
}

fn run_until_none_is_left(next_seed: &AtomicU64, clang: &str) {
    while let seed @ 0..RUNS = next_seed.fetch_add(1, Ordering::Relaxed) {
        if let Err(error) = run(seed, clang) {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let clang = variables::variable("KFARM_TEST_CLANG")?;
    let cores = std::thread::available_parallelism()?.get();
    let next_seed = AtomicU64::new(0);
    println!(
        "| seed | compiler | watched through | steps with stock's outputs | hits |\n|---|---|---|---|---|"
    );
    std::thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(|| run_until_none_is_left(&next_seed, &clang));
        }
    });
    Ok(())
}
