//! `kfarm doctor --gpu`: builds self-checking programs with and without kfarm, and runs both on the
//! user's GPU.

use super::findings::{Findings, Verdict, excerpt};
use super::programs::{self, Program};
use super::toolchain;
use super::trial::Trial;
use kfarm_agent::Gpu;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// Each build of the timed program runs this often, in turns with the other, and each kernel's best
/// time counts.
const TIMING_ROUNDS: usize = 3;
/// A kernel that takes this many times as long as stock's is pointed out.
const SLOWER: f64 = 1.1;
const REPORT: &str = "this is a fault of kfarm: please report it, \
    and build with KFARM_SPLIT=0 or without kfarm until it is mended";

/// Each kernel's best time in seconds.
type Times = BTreeMap<String, f64>;

pub(super) fn check(mut trial: Trial, findings: &mut Findings) {
    let Some(gpu) = Gpu::find() else {
        toolchain::check(&trial, findings);
        let cause = "there is no CUDA driver (libcuda.so.1), or it shows no GPU";
        let hint = "run this on a machine with an NVIDIA GPU, \
            as in `srun --gres=gpu:1 kfarm doctor --gpu`";
        return findings.add(programs::PROBE.name, Verdict::bad(cause, hint));
    };
    if trial.target_flag().is_none() {
        trial
            .flags
            .push(format!("--offload-arch={}", gpu.architecture()).into());
    }
    if !toolchain::check(&trial, findings) || !check_stock(&trial, &gpu, findings) {
        return;
    }
    for program in programs::SPLIT_RULES {
        findings.add(program.name, compare_results(&trial, program));
    }
    let verdict =
        compare_times(&trial).unwrap_or_else(|error| Verdict::bad(excerpt(&error), REPORT));
    findings.add(programs::TIMED.name, verdict);
}

/// Returns the executable. The user's flags come after the level of optimisation, and so can change
/// it.
fn build(
    trial: &Trial,
    program: &Program,
    mut compiler: Command,
    name: &str,
) -> Result<PathBuf, String> {
    let folder = trial.file(program.folder);
    let sources = program.write(&folder).map_err(|error| error.to_string())?;
    let executable = folder.join(name);
    compiler.args(["--driver-mode=g++", "-fopenmp", "-O2", "-w"]);
    compiler.args(&trial.flags).arg("-o").arg(&executable);
    compiler.args(["-x", "c++"]).args(sources);
    trial.output(&mut compiler)?;
    Ok(executable)
}

fn build_with_stock(trial: &Trial, program: &Program) -> Result<PathBuf, String> {
    build(trial, program, Command::new(&trial.compiler), "stock")
}

fn build_with_kfarm(trial: &Trial, program: &Program) -> Result<PathBuf, String> {
    build(trial, program, trial.through_kfarm()?, "kfarm")
}

fn run(trial: &Trial, built: Result<PathBuf, String>) -> Result<String, String> {
    trial.output_on_gpu(&mut Command::new(built?))
}

/// Returns whether the stock compiler's code runs on the GPU at all.
fn check_stock(trial: &Trial, gpu: &Gpu, findings: &mut Findings) -> bool {
    let gpu = gpu.architecture();
    let ran = run(trial, build_with_stock(trial, &programs::PROBE));
    let verdict = match &ran {
        Ok(_) => Verdict::good(format!("the stock compiler's code runs on this {gpu}")),
        Err(output) => Verdict::bad(
            format!(
                "the stock compiler's code does not run on this {gpu}: {}",
                excerpt(output)
            ),
            "check that --offload-arch names this GPU, \
             and that libcuda.so is on the library path beside libcuda.so.1",
        ),
    };
    findings.add(programs::PROBE.name, verdict);
    ran.is_ok()
}

fn compare_results(trial: &Trial, program: &Program) -> Verdict {
    let stock = run(trial, build_with_stock(trial, program));
    let kfarm = run(trial, build_with_kfarm(trial, program));
    match (stock, kfarm) {
        (Ok(stock), Ok(kfarm)) if stock == kfarm => Verdict::good("right, and the same as stock"),
        (Ok(stock), Ok(kfarm)) => Verdict::bad(
            format!("stock prints {stock:?}, and kfarm {kfarm:?}"),
            REPORT,
        ),
        (Ok(_), Err(error)) => Verdict::bad(
            format!("right with stock, but not with kfarm: {}", excerpt(&error)),
            REPORT,
        ),
        (Err(_), Ok(_)) => Verdict::good("right, although it fails with stock"),
        (Err(error), Err(_)) => Verdict::warning(
            format!("it fails with stock too: {}", excerpt(&error)),
            "this compiler cannot build such code, with kfarm or without",
        ),
    }
}

fn time_once(trial: &Trial, executable: &Path, size: &str, best: &mut Times) -> Result<(), String> {
    let output = trial.output_on_gpu(Command::new(executable).arg(size))?;
    for line in output.lines() {
        let (kernel, seconds) = line.rsplit_once(' ').unwrap_or_default();
        let Ok(seconds) = seconds.parse::<f64>() else {
            return Err(format!("the timed program printed {line:?}"));
        };
        let known = best.entry(kernel.to_owned()).or_insert(seconds);
        *known = known.min(seconds);
    }
    Ok(())
}

fn untimed(error: &str) -> Verdict {
    Verdict::warning(
        format!("the timed program fails with stock: {}", excerpt(error)),
        "try again when the GPU is free",
    )
}

/// An error is one of the program that kfarm built.
fn compare_times(trial: &Trial) -> Result<Verdict, String> {
    let stock = build_with_stock(trial, &programs::TIMED);
    // Without an argument, the program prints a size that suits the GPU.
    let size = match run(trial, stock.clone()) {
        Ok(size) => size.trim().to_owned(),
        Err(error) => return Ok(untimed(&error)),
    };
    let stock = stock?;
    let kfarm = build_with_kfarm(trial, &programs::TIMED)?;
    let mut stock_times = Times::new();
    let mut kfarm_times = Times::new();
    for _ in 0..TIMING_ROUNDS {
        if let Err(error) = time_once(trial, &stock, &size, &mut stock_times) {
            return Ok(untimed(&error));
        }
        time_once(trial, &kfarm, &size, &mut kfarm_times)?;
    }
    Ok(judge_times(&size, &stock_times, &kfarm_times))
}

fn judge_times(size: &str, stock_times: &Times, kfarm_times: &Times) -> Verdict {
    let mut report = format!("on {size} elements");
    let mut is_slower = false;
    for ((kernel, stock), kfarm) in stock_times.iter().zip(kfarm_times.values()) {
        report += &format!(
            "\n{kernel}: {:.3} ms with stock, {:.3} ms with kfarm ({:.2} times as long)",
            stock * 1e3,
            kfarm * 1e3,
            kfarm / stock
        );
        is_slower |= kfarm / stock > SLOWER;
    }
    if is_slower {
        let hint = "try again on an idle GPU; \
            if the difference stays, KFARM_SPLIT=0 gives stock's code";
        return Verdict::warning(report, hint);
    }
    Verdict::good(report)
}
