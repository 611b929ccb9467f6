//! Times kfarm against stock clang on each workload: `scripts/bench compile [WORKLOAD]`.
//!
//! Each round times stock and then each of kfarm's cases, so that the ratios hold while the machine's speed drifts.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;

struct Workload {
    name: &'static str,
    /// A constant that only one kernel has.
    edited: &'static str,
}

const WORKLOADS: [Workload; 2] =
    [Workload { name: "sweeps.cpp", edited: "1.423" }, Workload { name: "small_matrices.cpp", edited: "13.5" }];

const CASES: [&str; 2] = ["cold", "one kernel edited"];

struct Bench {
    clang: String,
    cuda: PathBuf,
    folder: tempfile::TempDir,
}

impl Bench {
    /// Seconds for one compile of `source`, under a cap on memory and time.
    fn time(&self, launcher: Option<&str>, name: &str, source: &str) -> Result<f64> {
        fs::write(self.folder.path().join(name), source)?;
        let mut command = Command::new("prlimit");
        command.args(["--as=4294967296", "timeout", "600"]).args(launcher).arg(&self.clang);
        command.args(["-fopenmp", "--offload-arch=sm_80", "-O3", "-w", "-I/usr/include/eigen3", "-c", name]);
        command.arg(format!("--cuda-path={}", self.cuda.display())).current_dir(self.folder.path());
        command.env("KFARM_DIR", self.folder.path().join("cache")).env("KFARM_STRICT", "1");
        let start = Instant::now();
        if !command.status()?.success() {
            return Err(format!("{command:?} failed").into());
        }
        Ok(start.elapsed().as_secs_f64())
    }

    /// Stock's time, and kfarm's in each case.
    fn round(&self, workload: &Workload) -> Result<(f64, [f64; 2])> {
        let source =
            fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads").join(workload.name))?;
        let edited = source.replacen(workload.edited, &format!("{}1", workload.edited), 1);
        if edited == source {
            return Err(format!("{} lacks {}", workload.name, workload.edited).into());
        }
        let kfarm = |source| self.time(Some(env!("CARGO_BIN_EXE_kfarm")), workload.name, source);
        let times = (self.time(None, workload.name, &source)?, [kfarm(&source)?, kfarm(&edited)?]);
        fs::remove_dir_all(self.folder.path().join("cache"))?;
        Ok(times)
    }
}

/// The least, the median and the greatest.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [0, values.len() / 2, values.len() - 1].map(|at| values[at])
}

fn main() -> Result<()> {
    let variable = |name| env::var(name).map_err(|_| format!("{name} is not set: run this through scripts/bench"));
    let bench = Bench {
        clang: variable("KFARM_TEST_CLANG")?,
        cuda: variable("KFARM_TEST_CUDA")?.into(),
        folder: tempfile::tempdir()?,
    };
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    println!("{} cores, medians of {ROUNDS} rounds\n", std::thread::available_parallelism()?);
    println!("| workload | case | stock | kfarm | times faster (range) |\n|---|---|---|---|---|");
    for workload in WORKLOADS.iter().filter(|workload| workload.name.contains(&filter)) {
        let rounds = (0..ROUNDS).map(|_| bench.round(workload)).collect::<Result<Vec<_>>>()?;
        let [_, stock, _] = spread(rounds.iter().map(|(stock, _)| *stock));
        for (at, case) in CASES.iter().enumerate() {
            let [_, kfarm, _] = spread(rounds.iter().map(|(_, kfarm)| kfarm[at]));
            let [least, ratio, most] = spread(rounds.iter().map(|(stock, kfarm)| stock / kfarm[at]));
            let name = workload.name;
            println!("| `{name}` | {case} | {stock:.1} s | {kfarm:.1} s | {ratio:.2} ({least:.2} to {most:.2}) |");
        }
    }
    Ok(())
}
