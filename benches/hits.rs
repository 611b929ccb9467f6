//! Times a cache hit against ccache's in depend mode: `scripts/bench hits`.
//!
//! The two take turns, and each run must be a hit by its own statistics.

#[path = "setup/program.rs"]
mod program;
#[path = "setup/quartiles.rs"]
mod quartiles;
#[path = "workloads/stored.rs"]
mod stored;
#[path = "setup/variables.rs"]
mod variables;

use quartiles::quartiles;
use std::error::Error;
use stored::stored;
use variables::variable;

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 200;

const PLAIN_C: &str = "#include <stdio.h>\nint f(void) { return puts(\"a\"); }\n";
const PLAIN_CXX: &str = "#include <iostream>\n#include <map>\n#include <regex>\nvoid f(std::map<int, int> &m) { std::cout << m[1]; }\n";

struct Bench {
    clang: String,
    folder: tempfile::TempDir,
}

impl Bench {
    fn command(&self, program: &str, checkout: &str) -> Command {
        let top = self.folder.path().join(checkout);
        let mut command = Command::new(program);
        command
            .env("KFARM_DIR", self.folder.path().join("kfarm"))
            .env("KFARM_BASE_DIR", &top)
            .env("KFARM_STRICT", "1");
        command
            .env("CCACHE_DIR", self.folder.path().join("ccache"))
            .env("CCACHE_BASEDIR", &top)
            .env("CCACHE_DEPEND", "1");
        command.current_dir(&top).env("PWD", &top);
        command
    }

    /// Milliseconds for one compile.
    fn time(&self, launcher: &str, checkout: &str, name: &str, flags: &[String]) -> Result<f64> {
        let mut command = self.command(launcher, checkout);
        let compiler = if name.starts_with("gcc") {
            "gcc"
        } else {
            &self.clang
        };
        command
            .arg(compiler)
            .args(flags)
            .args(["-O3", "-w", "-I/usr/include/eigen3", "-MD", "-c"]);
        command.arg(self.folder.path().join(checkout).join(name));
        let start = Instant::now();
        if command.status()?.success() {
            Ok(start.elapsed().as_secs_f64() * 1e3)
        } else {
            Err(format!("{command:?} failed").into())
        }
    }

    /// Milliseconds for one compile through kfarm, and then through ccache.
    fn time_both(&self, checkout: &str, name: &str, flags: &[String]) -> Result<(f64, f64)> {
        let ours = self.time(&program::program(), checkout, name, flags)?;
        Ok((ours, self.time("ccache", checkout, name, flags)?))
    }

    /// The hits so far: kfarm's and ccache's.
    fn hits(&self) -> Result<[u64; 2]> {
        let ours: serde_json::Value = serde_json::from_slice(
            &self
                .command(&program::program(), "first")
                .args(["stats", "--json"])
                .output()?
                .stdout,
        )?;
        let theirs = String::from_utf8(
            self.command("ccache", "first")
                .arg("--print-stats")
                .output()?
                .stdout,
        )?;
        let theirs = theirs
            .lines()
            .find_map(|line| line.strip_prefix("direct_cache_hit\t"))
            .ok_or("ccache has no count of hits")?;
        Ok([
            ["source_hits", "plain_hits"]
                .iter()
                .filter_map(|field| ours[field].as_u64())
                .sum(),
            theirs.parse()?,
        ])
    }
}

fn main() -> Result<()> {
    // Every compiler inherits the cap, and no run pays for setting it.
    let cap = rustix::process::Rlimit {
        current: Some(4 << 30),
        maximum: Some(4 << 30),
    };
    rustix::process::setrlimit(rustix::process::Resource::As, cap)?;
    let bench = Bench {
        clang: variable("KFARM_TEST_CLANG")?,
        folder: tempfile::tempdir()?,
    };
    let offload = [
        "-fopenmp".into(),
        "--offload-arch=sm_80".into(),
        format!("--cuda-path={}", variable("KFARM_TEST_CUDA")?),
    ];

    let files = [
        ("gcc.c", PLAIN_C.to_owned(), &[][..]),
        ("plain.c", PLAIN_C.to_owned(), &[]),
        ("plain.cpp", PLAIN_CXX.to_owned(), &[]),
        ("sweeps.cpp", stored("sweeps.cpp")?, &offload),
        (
            "small_matrices.cpp",
            stored("small_matrices.cpp")?,
            &offload,
        ),
    ];
    for (checkout, (name, text, _)) in ["first", "second"]
        .iter()
        .flat_map(|checkout| files.iter().map(move |file| (checkout, file)))
    {
        fs::create_dir_all(bench.folder.path().join(checkout))?;
        fs::write(bench.folder.path().join(checkout).join(name), text)?;
    }
    // Neither cache keeps the result of a file that is brand new.
    std::thread::sleep(Duration::from_secs(2));

    println!(
        "medians of {ROUNDS} rounds\n\n| file | checkout | ccache | kfarm | kfarm's time over ccache's (quartiles) |\n|---|---|---|---|---|"
    );
    for (name, _, flags) in &files {
        bench.time_both("first", name, flags)?;
        for checkout in ["first", "second"] {
            let before = bench.hits()?;
            let rounds = (0..ROUNDS)
                .map(|_| bench.time_both(checkout, name, flags))
                .collect::<Result<Vec<_>>>()?;
            let [ours, theirs] = bench.hits()?;
            if [ours - before[0], theirs - before[1]] != [ROUNDS as u64; 2] {
                return Err(format!(
                    "{name}: only {} of kfarm's and {} of ccache's were hits",
                    ours - before[0],
                    theirs - before[1]
                )
                .into());
            }
            let [_, ours, _] = quartiles(rounds.iter().map(|at| at.0));
            let [_, theirs, _] = quartiles(rounds.iter().map(|at| at.1));
            let [low, ratio, high] = quartiles(rounds.iter().map(|(ours, theirs)| ours / theirs));
            println!(
                "| `{name}` | {checkout} | {theirs:.1} ms | {ours:.1} ms | {ratio:.2} ({low:.2} to {high:.2}) |"
            );
        }
    }
    Ok(())
}
