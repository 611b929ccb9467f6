//! Times kfarm beside stock clang, ccache and sccache: `scripts/bench compare --help`.
//!
//! Each round runs every tool in turn, and a ratio is taken within a round, so that it holds while
//! the machine's speed drifts. The order of the tools rotates.

mod chart;
mod code;
#[path = "../setup/failure.rs"]
mod failure;
#[path = "../workloads/kernels.rs"]
mod kernels;
#[path = "../setup/program.rs"]
mod program;
mod project;
mod remote;
mod report;
mod rounds;
mod scaling;
#[path = "../workloads/stored.rs"]
mod stored;
mod tools;
#[path = "../setup/variables.rs"]
mod variables;
mod workloads;

use clap::Parser;
use failure::Result;
use std::path::PathBuf;
use std::process::ExitCode;
use tools::{Machine, Tool};

#[derive(Parser)]
struct Arguments {
    /// Of sweeps, sweeps-g, splines, splines-g, splines-pch, small_matrices, tiny, thousand, project
    /// and project-lto. A name may go on with -amd for gfx90a, and then with -21 for LLVM 21
    /// [default: all that docs/performance.md lists]
    workloads: Vec<String>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Beside stock clang and kfarm
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "ccache,sccache")]
    peers: Vec<Tool>,
    /// Leave stock clang out. It takes many minutes over `thousand`
    #[arg(long)]
    no_stock: bool,
    /// Instead, compile every file of this folder's compile_commands.json. Its objects are left
    /// alone
    #[arg(long, value_name = "DIR", conflicts_with = "workloads")]
    build: Option<PathBuf>,
    /// With --build: time an edit too, by adding digits to the number that ends TEXT. FILE is put
    /// back afterwards
    #[arg(long, num_args = 2, value_names = ["FILE", "TEXT"], requires = "build")]
    edit: Vec<String>,
    /// Instead, time an AMD link of 200 kernels and one of 2,000
    #[arg(long, conflicts_with_all = ["workloads", "build"])]
    scaling: bool,
    /// Instead, measure the client's CPU time in a cold build on a farm that shares no files
    #[arg(long, conflicts_with = "scaling")]
    remote: bool,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

/// A `main` that returned the error would print a compiler's messages as one escaped line.
fn main() -> ExitCode {
    compare(Arguments::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn compare(arguments: Arguments) -> Result {
    let machine = Machine::new()?;
    if arguments.scaling {
        return scaling::run(&machine);
    }
    let tools: Vec<Tool> = (!arguments.no_stock)
        .then_some(Tool::Stock)
        .into_iter()
        .chain(arguments.peers)
        .chain([Tool::Kfarm])
        .collect();
    let chosen = match &arguments.build {
        Some(folder) => vec![workloads::of_build(folder, &arguments.edit)?],
        None => workloads::named(&machine, &arguments.workloads)?,
    };
    if arguments.remote {
        return remote::run(&machine, &chosen);
    }
    let results = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).with_file_name("compare");
    std::fs::create_dir_all(&results)?;
    println!(
        "{} cores; medians of {} rounds, and the range of the ratios",
        machine.cores, arguments.rounds
    );
    for workload in chosen {
        let mut rounds = Vec::new();
        for number in 0..usize::from(arguments.rounds) {
            let mut order = tools.clone();
            order.rotate_left(number % tools.len());
            rounds.push(rounds::round(&machine, &workload, &order)?);
        }
        println!("\n{}", report::table(&workload.name, &rounds));
        if !arguments.no_stock {
            println!("{}", code::compare(&workload.name, &rounds[0], &results)?);
            chart::keep(&results, &workload.name, &rounds)?;
        }
    }
    println!(
        "Each kernel's figures, and a chart of the latest run of each workload, are in {}",
        results.display()
    );
    Ok(())
}
