//! The splitter's speed and memory, and the scheduler on a farm larger than this machine: `scripts/bench split`.

#[path = "../workloads/kernels.rs"]
mod kernels;
mod replay;

use kfarm_ir::UnitId;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROUNDS: usize = 7;

/// The standard output of clang with offload flags, under a cap on memory and time.
fn compile(folder: &Path, launcher: &[&str], words: &[&str]) -> Result<Vec<u8>> {
    let variable = |name| {
        env::var(name).map_err(|_| format!("{name} is not set: run this through scripts/bench"))
    };
    let mut command = Command::new("prlimit");
    command
        .args(["--as=4294967296", "timeout", "1800"])
        .args(launcher)
        .arg(variable("KFARM_TEST_CLANG")?);
    command
        .args([
            "-fopenmp",
            "--offload-arch=sm_80",
            "-O3",
            "-w",
            "-I/usr/include/eigen3",
        ])
        .args(words);
    command
        .arg(format!("--cuda-path={}", variable("KFARM_TEST_CUDA")?))
        .current_dir(folder);
    let output = command
        .env("KFARM_DIR", folder.join("cache"))
        .env("KFARM_STRICT", "1")
        .output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn peak_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .ok_or("no peak in /proc")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

/// In a process of its own, so that the peak is this module's. It includes the text and the pieces.
fn measure(module: &Path) -> Result {
    let before = peak_bytes()?;
    let text = fs::read_to_string(module)?;
    let split = || -> Result<(f64, usize)> {
        let start = Instant::now();
        let pieces = kfarm_ir::split(&text, UnitId(1))?.pieces.len();
        Ok((start.elapsed().as_secs_f64(), pieces))
    };
    let pieces = split()?.1;
    let peak = peak_bytes()? - before;
    let mut times = (0..ROUNDS)
        .map(|_| Ok(split()?.0))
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
    let stored = |name: &str| {
        fs::read_to_string(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("benches/workloads")
                .join(name),
        )
    };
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
            &[],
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
    replay::run(folder.path(), "1000-kernels")
}
