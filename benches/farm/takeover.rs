//! How much longer a real launcher takes when its farm is of no use than when it has none.

use crate::failure::Result;
use crate::quantile::quantile;
use crate::servers::{self, CLIENT_TOKEN, Farm};
use rustix::process::{Pid, Signal, kill_process};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 5;

fn compile(cache: &Path, url: &str) -> Result<f64> {
    let mut command = Command::new(crate::program::program());
    command
        .arg(std::env::var("KFARM_TEST_CLANG")?)
        .arg(format!("--cuda-path={}", std::env::var("KFARM_TEST_CUDA")?));
    command.args([
        "-fopenmp",
        "--offload-arch=sm_80",
        "-O2",
        "-c",
        "tests/inputs/two-kernels.c",
        "-o",
        "/dev/null",
    ]);
    command
        .env("KFARM_DIR", cache)
        .env("KFARM_URL", url)
        .env("KFARM_TOKEN", CLIENT_TOKEN)
        .env("KFARM_STRICT", "0")
        .env("KFARM_MANIFEST", "0");
    let start = Instant::now();
    if command
        .env("KFARM_MEMORY_LIMIT", "4G")
        .stderr(Stdio::null())
        .status()?
        .success()
    {
        Ok(start.elapsed().as_secs_f64())
    } else {
        Err(format!("{command:?} failed").into())
    }
}

pub fn run() -> Result {
    let frozen = Farm::start(false)?;
    let empty = Farm::start(false)?;
    let mut without_redis = Farm::start(true)?;
    kill_process(Pid::from_child(&frozen.coordinator.0), Signal::STOP)?;
    without_redis.redis = None;
    let closed = servers::url(servers::free_port());
    let cases = [
        ("nothing listens", &closed),
        ("the coordinator is frozen", &frozen.url),
        ("no agent fits", &empty.url),
        ("Redis is down", &without_redis.url),
    ];
    println!("\n| farm | first launcher waits | later ones wait |\n|---|---|---|");
    for (case, url) in cases {
        let mut first = Vec::new();
        let mut later = Vec::new();
        for _ in 0..ROUNDS {
            let cache = tempfile::tempdir()?;
            compile(cache.path(), "")?;
            let alone = compile(cache.path(), "")?;
            first.push(compile(cache.path(), url)? - alone);
            later.push(compile(cache.path(), url)? - alone);
        }
        println!(
            "| {case} | {:.2} s | {:.2} s |",
            quantile(&mut first, 0.5),
            quantile(&mut later, 0.5)
        );
    }
    Ok(())
}
