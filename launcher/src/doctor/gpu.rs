//! `kfarm doctor --gpu`: builds self-checking programs with and without kfarm, and runs both on the user's GPU.

use super::Verdict;
use super::programs::{self, Program};
use super::trial::{Trial, bad, chooses_target, excerpt};
use kfarm_agent::Gpu;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// Each build of the timed program runs this often, in turns with the other, and each kernel's best time counts.
const TIMING_ROUNDS: usize = 3;

/// A kernel that takes this many times as long as stock's is pointed out.
const SLOWER: f64 = 1.1;

const REPORT: &str =
    "this is a fault of kfarm: please report it, and build with KFARM_SPLIT=0 or without kfarm until it is mended";

/// What the stock compiler gave, and what kfarm gave.
struct Both<T> {
    stock: T,
    kfarm: T,
}

pub(super) fn run(mut trial: Trial, note: &mut impl FnMut(&'static str, Verdict) -> bool) {
    let Some(gpu) = Gpu::find() else {
        trial.run(note);
        let hint = "run this on a machine with an NVIDIA GPU, as in `srun --gres=gpu:1 kfarm doctor --gpu`";
        note(programs::PROBE.name, bad("there is no CUDA driver (libcuda.so.1), or it shows no GPU", hint));
        return;
    };
    if !trial.flags.iter().any(chooses_target) {
        trial.flags.push(format!("--offload-arch={}", gpu.architecture()).into());
    }
    if !trial.run(note) || !note(programs::PROBE.name, check_stock_uses(&trial, &gpu)) {
        return;
    }
    for program in programs::SPLIT_RULES {
        note(program.name, compare_results(&trial, program));
    }
    note(programs::TIMED.name, compare_times(&trial).unwrap_or_else(|error| bad(excerpt(&error), REPORT)));
}

/// Returns the executable. The user's flags come after the level of optimisation, and so can change it.
fn build(trial: &Trial, program: &Program, mut compiler: Command, name: &str) -> Result<PathBuf, String> {
    let folder = trial.file(program.folder);
    let executable = folder.join(name);
    compiler.args(["--driver-mode=g++", "-fopenmp", "-O2", "-w"]).args(&trial.flags).arg("-o").arg(&executable);
    compiler.args(["-x", "c++"]).args(program.write(&folder).map_err(|error| error.to_string())?);
    trial.output(&mut compiler).map(|_| executable)
}

fn build_both(trial: &Trial, program: &Program) -> Both<Result<PathBuf, String>> {
    Both {
        stock: build(trial, program, Command::new(&trial.compiler), "stock"),
        kfarm: trial.through_kfarm().and_then(|compiler| build(trial, program, compiler, "kfarm")),
    }
}

fn check_stock_uses(trial: &Trial, gpu: &Gpu) -> Verdict {
    let built = build(trial, &programs::PROBE, Command::new(&trial.compiler), "stock");
    match built.and_then(|executable| trial.output_on_gpu(&mut Command::new(executable))) {
        Ok(_) => Verdict::Good(format!("the stock compiler's code runs on this {}", gpu.architecture())),
        Err(output) => Verdict::Bad {
            cause: format!("the stock compiler's code does not run on this {}: {}", gpu.architecture(), excerpt(&output)),
            hint: "check that --offload-arch names this GPU, and that libcuda.so is on the library path beside libcuda.so.1".into(),
        },
    }
}

fn compare_results(trial: &Trial, program: &Program) -> Verdict {
    let built = build_both(trial, program);
    let run = |executable| trial.output_on_gpu(&mut Command::new(executable));
    match (built.stock.and_then(run), built.kfarm.and_then(run)) {
        (Ok(stock), Ok(kfarm)) if stock == kfarm => Verdict::Good("right, and the same as stock".into()),
        (Ok(stock), Ok(kfarm)) => bad(format!("stock prints {stock:?}, and kfarm {kfarm:?}"), REPORT),
        (Ok(_), Err(error)) => bad(format!("right with stock, but not with kfarm: {}", excerpt(&error)), REPORT),
        (Err(_), Ok(_)) => Verdict::Good("right, although it fails with stock".into()),
        (Err(error), Err(_)) => Verdict::Warning {
            cause: format!("it fails with stock too: {}", excerpt(&error)),
            hint: "this compiler cannot build such code, with kfarm or without".into(),
        },
    }
}

/// Runs the timed program, and keeps each kernel's best time in seconds.
fn time_once(trial: &Trial, executable: &Path, size: &str, best: &mut BTreeMap<String, f64>) -> Result<(), String> {
    for line in trial.output_on_gpu(Command::new(executable).arg(size))?.lines() {
        let parsed = line.rsplit_once(' ').and_then(|(kernel, seconds)| Some((kernel, seconds.parse::<f64>().ok()?)));
        let (kernel, seconds) = parsed.ok_or_else(|| format!("the timed program printed {line:?}"))?;
        best.entry(kernel.to_owned()).and_modify(|known| *known = known.min(seconds)).or_insert(seconds);
    }
    Ok(())
}

/// An error is one of the program that kfarm built.
fn compare_times(trial: &Trial) -> Result<Verdict, String> {
    let built = build_both(trial, &programs::TIMED);
    let untimed = |error: String| Verdict::Warning {
        cause: format!("the timed program fails with stock: {}", excerpt(&error)),
        hint: "try again when the GPU is free".into(),
    };
    // Without an argument, the program prints a size that suits the GPU.
    let sized = built.stock.and_then(|stock| Ok((trial.output_on_gpu(&mut Command::new(&stock))?, stock)));
    let (size, stock) = match sized {
        Ok(sized) => sized,
        Err(error) => return Ok(untimed(error)),
    };
    let kfarm = built.kfarm?;
    let mut best = Both { stock: BTreeMap::new(), kfarm: BTreeMap::new() };
    for _ in 0..TIMING_ROUNDS {
        if let Err(error) = time_once(trial, &stock, size.trim(), &mut best.stock) {
            return Ok(untimed(error));
        }
        time_once(trial, &kfarm, size.trim(), &mut best.kfarm)?;
    }

    let mut report = format!("on {} elements", size.trim());
    let mut is_slower = false;
    for ((kernel, stock), kfarm) in best.stock.iter().zip(best.kfarm.values()) {
        report += &format!("\n{kernel}: {:.3} ms with stock, {:.3} ms with kfarm", stock * 1e3, kfarm * 1e3);
        report += &format!(" ({:.2} times as long)", kfarm / stock);
        is_slower |= kfarm / stock > SLOWER;
    }
    if is_slower {
        let hint = "try again on an idle GPU; if the difference stays, KFARM_SPLIT=0 gives stock's code".into();
        return Ok(Verdict::Warning { cause: report, hint });
    }
    Ok(Verdict::Good(report))
}
