//! The splitter's speed and memory: `scripts/bench split`.

mod clang;
#[path = "../setup/failure.rs"]
mod failure;
#[path = "../workloads/kernels.rs"]
mod kernels;

#[path = "../workloads/stored.rs"]
mod stored;
#[path = "../setup/variables.rs"]
mod variables;

use clang::compile;
use failure::Result;
use kfarm_ir::UnitId;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};
use stored::stored;

const ROUNDS: usize = 7;

fn peak_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .ok_or("no peak in /proc")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

/// The seconds that a split takes, and its number of pieces.
fn timed_split(text: &str) -> Result<(f64, usize)> {
    let start = Instant::now();
    let pieces = kfarm_ir::split(text, UnitId(1), Default::default())?
        .pieces
        .len();
    Ok((start.elapsed().as_secs_f64(), pieces))
}

/// In a process of its own, so that the peak is this module's. It includes the text and the pieces.
fn measure(module: &Path) -> Result {
    let before = peak_bytes()?;
    let text = fs::read_to_string(module)?;

    let pieces = timed_split(&text)?.1;
    let peak = peak_bytes()? - before;
    let mut times = (0..ROUNDS)
        .map(|_| Ok(timed_split(&text)?.0))
        .collect::<Result<Vec<f64>>>()?;
    times.sort_by(f64::total_cmp);
    let name = module.file_stem().unwrap_or_default().display();
    let size = text.len() as f64;
    let [slowest, middle, fastest] = [ROUNDS - 1, ROUNDS / 2, 0].map(|at| size / 1e6 / times[at]);
    println!(
        "| {name} | {:.1} MB | {pieces} | {middle:.0} ({slowest:.0}–{fastest:.0}) | {:.1} |",
        size / 1e6,
        peak / size
    );
    Ok(())
}

fn main() -> Result {
    if let Some(module) = env::args().skip_while(|word| word != "--measure").nth(1) {
        return measure(module.as_ref());
    }
    let folder = tempfile::tempdir()?;

    let sources = [
        ("sweeps", stored("sweeps.cpp")?),
        ("small_matrices", stored("small_matrices.cpp")?),
        ("100-kernels", kernels::kernels(0..100)),
        ("1000-kernels", kernels::kernels(0..1000)),
        ("10000-kernels", kernels::kernels(0..10_000)),
    ];
    println!(
        "| module | text | pieces | MB a second (range) | peak memory ÷ text |\n|---|---|---|---|---|"
    );
    for (name, text) in sources {
        let source = format!("{name}.cpp");
        let module = format!("{name}.ll");
        fs::write(folder.path().join(&source), text)?;
        compile(
            folder.path(),
            &[
                "--offload-device-only",
                "-S",
                "-emit-llvm",
                "-Xclang",
                "-disable-llvm-passes",
                &source,
                "-o",
                &module,
            ],
        )?;
        if !Command::new(env::current_exe()?)
            .arg("--measure")
            .arg(folder.path().join(module))
            .status()?
            .success()
        {
            return Err(format!("{name} was not measured").into());
        }
    }
    Ok(())
}
