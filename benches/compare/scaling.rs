//! How an AMD link's time and memory grow with the number of kernels.

use crate::failure::Result;
use crate::kernels::kernels;
use crate::program::program;
use crate::tools::{Cache, Machine, Tool, time};
use std::fs;

const KERNELS_IN_A_FILE: usize = 20;
const SIZES: [usize; 2] = [200, 2000];

/// The seconds of a link, and the MiB of its largest process.
type Cost = [f64; 2];

/// The costs of a first link, and of one after an edit.
fn measure(machine: &Machine, count: usize) -> Result<[Cost; 2]> {
    let folder = tempfile::tempdir()?;
    let top = folder.path();
    let cache = Cache::new(Tool::Kfarm)?;
    let compiler = machine.compiler(false, true);
    let compile = |number: usize, text: String| -> Result {
        let source = format!("{number}.cpp");
        fs::write(top.join(&source), text)?;
        time(
            cache
                .command(&compiler[0], top)
                .args(&compiler[1..])
                .args(["-c", &source]),
        )
        .map(drop)
    };
    let text_of =
        |number: usize| kernels(number * KERNELS_IN_A_FILE..(number + 1) * KERNELS_IN_A_FILE);
    let files = 0..count / KERNELS_IN_A_FILE;
    let link = || -> Result<Cost> {
        let mut command = cache.command("time", top);
        command
            .args(["--format=%M", "--output=peak", &program()])
            .args(&compiler);
        command
            .arg("-Wl,--defsym=main=0")
            .args(files.clone().map(|number| format!("{number}.o")));
        let seconds = time(&mut command)?.wall;
        let kibibytes: f64 = fs::read_to_string(top.join("peak"))?.trim().parse()?;
        Ok([seconds, kibibytes / 1024.0])
    };

    files
        .clone()
        .try_for_each(|number| compile(number, text_of(number)))?;
    let first = link()?;
    compile(0, text_of(0).replacen("1.0001", "1.00011", 1))?;
    Ok([first, link()?])
}

pub fn run(machine: &Machine) -> Result {
    let [few, many] = [measure(machine, SIZES[0])?, measure(machine, SIZES[1])?];
    println!(
        "| link | {} kernels | {} kernels | time ratio | memory ratio |",
        SIZES[0], SIZES[1]
    );
    println!("{}|", "|---".repeat(5));
    for (case, ([seconds, memory], [more_seconds, more_memory])) in ["first link", "relink"]
        .iter()
        .zip(few.into_iter().zip(many))
    {
        println!(
            "| {case} | {seconds:.1} s, {memory:.0} MiB | {more_seconds:.1} s, {more_memory:.0} MiB | {:.1} | {:.1} |",
            more_seconds / seconds,
            more_memory / memory
        );
    }
    Ok(())
}
