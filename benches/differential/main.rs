//! Compares kfarm with the stock compilers after 100,000 random changes: `scripts/bench differential`.
//! A number after that divides the count of runs.

mod changes;
mod projects;
mod steps;
#[path = "../setup/variables.rs"]
mod variables;

use projects::{CLANG, GCC, GFORTRAN, NVCC, OFFLOAD_AND_LINK, PRECOMPILED, Project};
use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// Each project, with the number of its runs and of the steps in each. The slow ones go first.
const PLAN: [(&Project, usize, usize); 6] = [
    (&NVCC, 2, 100),
    (&OFFLOAD_AND_LINK, 4, 100),
    (&PRECOMPILED, 4, 100),
    (&GFORTRAN, 16, 500),
    (&CLANG, 10, 500),
    (&GCC, 172, 500),
];

fn shell(script: &str, cache: &Path, seed: u64) -> Command {
    let kfarm = Path::new(env!("CARGO_BIN_EXE_kfarm")).with_file_name("");
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            &format!("ulimit -v 4194304; ulimit -t 60; PATH=$OURS:$PATH; {script}"),
        ])
        .env("OURS", kfarm)
        .env("KFARM_DIR", cache)
        .env("KFARM_STRICT", "1")
        .env(
            "KFARM_WATCH",
            if seed % 5 == 1 { "ptrace" } else { "notify" },
        )
        .env(
            "KFARM_CHECK",
            if seed.is_multiple_of(4) { "0.2" } else { "0" },
        )
        .env_remove("KFARM_URL");
    command
}

fn run(project: &Project, seed: u64, count: usize) -> Result<(), Box<dyn Error>> {
    let cuda = variables::variable("KFARM_TEST_CUDA")?;
    let gpu = format!(
        "-fopenmp --offload-arch=sm_80 --cuda-path={cuda} --start-no-unused-arguments \
         -Wl,--allow-shlib-undefined --end-no-unused-arguments"
    );
    let tools = [
        ("CLANG", variables::variable("KFARM_TEST_CLANG")?),
        ("NVCC", variables::variable("KFARM_TEST_NVCC")?),
        ("GPU", gpu),
    ];
    let folder = tempfile::tempdir()?;
    let shell = |script: &str| {
        let mut command = shell(script, &folder.path().join("cache"), seed);
        command.envs(tools.clone());
        command
    };
    let hits = steps::run(&shell, &folder.path().join("tree"), project, seed, count)?;
    println!("| {} | {seed} | {count} | {hits} |", project.name);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let divisor = std::env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(1);
    let each = |&(project, runs, steps): &(&'static Project, usize, usize)| {
        std::iter::repeat_n((project, steps), runs.div_ceil(divisor))
    };
    let runs = Mutex::new(PLAN.iter().flat_map(each).zip(0..));
    let next = || runs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let failures = Mutex::new(0);
    println!("| project | seed | steps with stock's outputs | hits |\n|---|---|---|---|");
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(((project, steps), seed)) = next() {
                    if let Err(error) = run(project, seed, steps) {
                        eprintln!("{error}");
                        *failures.lock().unwrap_or_else(PoisonError::into_inner) += 1;
                    }
                }
            });
        }
    });
    match failures.into_inner()? {
        0 => Ok(()),
        count => Err(format!("{count} runs ended in a difference").into()),
    }
}
