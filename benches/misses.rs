//! What a miss costs in CPU time, beside the stock compiler and ccache: `scripts/bench misses`.
//!
//! The three take turns on a source that is new each time.

#[path = "setup/failure.rs"]
mod failure;
#[path = "setup/program.rs"]
mod program;
#[path = "setup/quartiles.rs"]
mod quartiles;
#[path = "setup/variables.rs"]
mod variables;

use failure::Result;
use quartiles::quartiles;
use std::fs;
use std::path::Path;
use std::process::Command;

const ROUNDS: usize = 31;

const CXX: &str = "#include <iostream>\n#include <map>\n#include <vector>
void f(std::map<int, std::vector<int>> &m) { m[1].push_back(NUMBER); std::cout << m.size(); }\n";
const CUDA: &str = "__global__ void scale(float *a) { a[threadIdx.x] *= NUMBER; }\n";

fn fortran(subroutines: usize) -> String {
    let each = (0..subroutines).map(|n| {
        format!("subroutine s{n}(a, b)\nreal(8) :: a(:, :), b(:, :)\na = a * NUMBER + sin(b) / {n}.5\nend subroutine\n")
    });
    format!(
        "module m\ncontains\n{}end module\n",
        String::from_iter(each)
    )
}

/// The shell's `times` has milliseconds, and counts all that the command has waited for.
fn cpu_millis(folder: &Path, command: &str) -> Result<f64> {
    let script = format!("ulimit -v 6291456; {command} >/dev/null && times");
    let mut shell = Command::new("bash");
    shell.args(["-c", &script]).current_dir(folder);
    shell
        .env("KFARM_DIR", folder.join("kfarm"))
        .env("CCACHE_DIR", folder.join("ccache"))
        .env("LC_NUMERIC", "C");
    let printed = String::from_utf8(shell.output()?.stdout)?;
    let of_children = printed.lines().nth(1).ok_or(format!("{command} failed"))?;
    let seconds = of_children.split(' ').map(|time| {
        time.trim_start_matches("0m")
            .trim_end_matches('s')
            .parse::<f64>()
    });
    Ok(seconds.sum::<std::result::Result<f64, _>>()? * 1e3)
}

fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let cases = [
        ("g++".to_owned(), "a.cpp", CXX.to_owned()),
        ("gfortran".to_owned(), "small.f90", fortran(4)),
        ("gfortran".to_owned(), "large.f90", fortran(40)),
        (
            variables::variable("KFARM_TEST_NVCC")?,
            "a.cu",
            CUDA.to_owned(),
        ),
        (
            variables::variable("KFARM_TEST_CLANG")?,
            "clang.cpp",
            CXX.to_owned(),
        ),
    ];
    println!(
        "| file | stock's CPU | kfarm ÷ stock (quartiles) | ccache ÷ stock (quartiles) |\n|---|---|---|---|"
    );
    for (compiler, name, text) in cases {
        let mut rounds = Vec::new();
        for round in 0..=ROUNDS {
            fs::write(
                folder.join(name),
                text.replace("NUMBER", &(round + 2).to_string()),
            )?;
            let launchers = ["", &program::program(), "ccache"];
            let mut times = [0.0; 3];
            for turn in (round..round + 3).map(|turn| turn % 3) {
                times[turn] = cpu_millis(
                    folder,
                    &format!("{} {compiler} -O2 -c {name}", launchers[turn]),
                )?;
            }
            // The first round hashes the compiler.
            rounds.extend((round > 0).then_some(times));
        }
        let [ours, theirs] = [1, 2].map(|turn| {
            let [low, ratio, high] = quartiles(rounds.iter().map(|times| times[turn] / times[0]));
            format!("{ratio:.2} ({low:.2}–{high:.2})")
        });
        let [_, stock, _] = quartiles(rounds.iter().map(|times| times[0]));
        println!("| `{name}` | {stock:.0} ms | {ours} | {theirs} |");
    }
    let stats = Command::new(program::program())
        .arg("--dir")
        .arg(folder.join("kfarm"))
        .args(["stats", "--json"])
        .output()?;
    let stats: serde_json::Value = serde_json::from_slice(&stats.stdout)?;
    if stats["file_hits"] != 0 || stats["uncached"] != serde_json::json!({}) {
        return Err(format!("not each compile was a miss that was kept: {stats}").into());
    }
    Ok(())
}
