//! The `kfarm` program: arguments and wiring only.
#![forbid(unsafe_code)]

mod agent;
mod batch;
mod cache;
mod codegen;
mod config;
mod coordinator;
mod dashboard;
mod hosting;
mod kernels;
mod run;
mod slurm;
mod status;
mod trace;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use hosting::{block_on, serve};
use kfarm_launcher::{Kind, Layers, Settings, VARIABLES, doctor, is_a_compilers_name, launch, verify};
use kfarm_toolchain::Invocation;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: u8 = 2;

/// Builds OpenMP offload code with your own clang: split per kernel, in parallel, and cached.
#[derive(Parser)]
#[command(version, override_usage = "kfarm [SETTINGS] <COMPILER> [ARGS]...\n       kfarm [SETTINGS] <COMMAND>")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show compiles, kernels, hits, time saved, and fallbacks by reason
    Stats {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Set the counters to zero first. The cache is kept
        #[arg(long)]
        reset: bool,
    },
    /// Say why an object's last compile missed the cache
    Explain {
        object: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Remove what was used least recently, until the cache is within its size
    Gc {
        /// [default: KFARM_MAX_SIZE]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        max_size: Option<u64>,
        /// Remove everything. The statistics, batches and history are kept
        #[arg(long, conflicts_with = "max_size")]
        all: bool,
    },
    /// Show each setting, and where its value comes from
    Config {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check the toolchain with a trial build, and say how to mend what is missing
    Doctor {
        /// Also build self-checking programs with and without kfarm, run both on the GPU, and compare results and times
        #[arg(long)]
        gpu: bool,
        /// The compiler, the offload flags, or both, as in `clang++-19 --offload-arch=sm_90 --cuda-path=DIR`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMPILER_AND_FLAGS")]
        command: Vec<OsString>,
    },
    /// Compile with and without kfarm, and compare kernels, symbols, floating-point instructions and resources
    ///
    /// Given a linked program instead, check that each of its device images has every kernel, variable and constructor
    Verify {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMMAND_OR_PROGRAM")]
        command: Vec<OsString>,
    },
    /// List each kernel with its source line, registers, spills, stack, shared memory, compile time and repairs
    Kernels(kernels::Arguments),
    /// Compile LLVM IR to PTX or a cubin, as llc does, with the cache, the farm, repairs and a check by ptxas
    Codegen(codegen::Arguments),
    /// Turn a failure of the GPU backend into a small file of IR for a bug report
    Reduce(codegen::ReduceArguments),
    /// Compile everything in a build's compile_commands.json, so that the build itself is all hits
    Submit(batch::SubmitArguments),
    /// List, follow, cancel and retry what `kfarm submit` started
    #[command(subcommand)]
    Batch(batch::Command),
    /// Run a private farm, or agents for a standing one, through Slurm
    #[command(subcommand)]
    Slurm(slurm::Command),
    /// Run a build as one trace, and sum it up: hits, time saved, the critical path
    Run(run::Arguments),
    /// List the builds in the history, or export one
    #[command(subcommand)]
    Trace(trace::Command),
    /// Serve web pages that show where each build's time went
    Dashboard(dashboard::Arguments),
    /// Serve a farm: split modules, keep the shared cache, and queue jobs for agents
    Coordinator(coordinator::Arguments),
    /// Run a farm's jobs on this machine
    Agent(agent::Arguments),
    /// Show a farm's agents, toolchains and queue
    Status(status::Arguments),
    /// Print a script that completes kfarm's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print Kfarm.cmake, the module for `include(Kfarm)`
    Cmake,
}

/// With the settings' flags, which are here for the help and the completions. `Layers` reads them.
fn interface() -> clap::Command {
    let (secrets, settings): (Vec<_>, Vec<_>) = VARIABLES.iter().partition(|variable| variable.kind == Kind::Secret);
    let flags = settings.into_iter().map(|at| {
        let flag = clap::Arg::new(at.name).long(at.flag()).value_name("VALUE").help_heading("Settings");
        let flag = flag.help(format!("{} [variable: {}] [default: {}]", at.meaning, at.name, at.default));
        if at.kind == Kind::Switch { flag.value_name("0|1").num_args(0..=1).require_equals(true) } else { flag }
    });
    let secrets: String = secrets.into_iter().map(|at| format!("\n  {:<23}{}", at.name, at.meaning)).collect();
    Arguments::command().args(flags).after_help(format!("Environment:{secrets}"))
}

fn size(text: &str) -> Result<u64, &'static str> {
    kfarm_launcher::parse_size(text).filter(|&bytes| bytes > 0).ok_or("not a size such as 512MiB")
}

fn time(text: &str) -> Result<std::time::Duration, &'static str> {
    kfarm_launcher::parse_time(text).filter(|time| !time.is_zero()).ok_or("not a time such as 90s or 5m")
}

fn is_own(word: &OsStr) -> bool {
    word.to_str().is_some_and(|word| word == "help" || word.starts_with('-') || Command::has_subcommand(word))
}

/// A reader that has gone, as with `| head`, is no error.
fn print(text: impl std::fmt::Display) {
    let _ = write!(std::io::stdout(), "{text}");
}

fn fail(error: impl std::fmt::Display, status: u8) -> u8 {
    eprintln!("kfarm: error: {error}");
    status
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let called_as = if words.is_empty() { OsString::new() } else { words.remove(0) };
    if is_a_compilers_name(&called_as) {
        return launch(Layers::default(), called_as.into(), words);
    }
    let flags = match Layers::of_flags(&mut words) {
        Ok(flags) => flags,
        Err(error) => return fail(error, USAGE).into(),
    };
    if words.first().is_some_and(|first| !is_own(first)) {
        return launch(flags, words.remove(0).into(), words);
    }
    let matches = interface().get_matches_from([called_as].into_iter().chain(words.clone()));
    let command = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    ExitCode::from(match (command, Settings::load(flags)) {
        (Command::Completions { shell }, _) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut interface(), "kfarm", &mut script);
            print(String::from_utf8_lossy(&script));
            0
        }
        (Command::Cmake, _) => {
            print(include_str!("../cmake/Kfarm.cmake"));
            0
        }
        (Command::Doctor { gpu, mut command }, settings) => {
            // The parser takes all that follows a compiler for its flags.
            let gpu = command.extract_if(.., |word| word == "--gpu").count() > 0 || gpu;
            u8::from(!doctor::examine(settings, &command, gpu, |finding| print(format_args!("{finding}\n"))))
        }
        (_, Err(error)) => fail(error, USAGE),
        (command, Ok(settings)) => run(command, settings, words),
    })
}

/// `words` are the command's own.
fn run(command: Command, settings: Settings, words: Vec<OsString>) -> u8 {
    let outcome = match command {
        Command::Codegen(arguments) => return arguments.run(&settings),
        Command::Reduce(arguments) => return arguments.run(&settings, words),
        Command::Submit(arguments) => return status_of(arguments.run(&settings)),
        Command::Batch(command) => return status_of(command.run(settings)),
        Command::Slurm(command) => return status_of(command.run(&settings)),
        Command::Run(arguments) => return status_of(arguments.run(&settings)),
        Command::Trace(command) => command.run(&settings),
        Command::Dashboard(arguments) => block_on(arguments.run(settings)),
        Command::Verify { mut command } => {
            let command = Invocation { program: command.remove(0).into(), args: command };
            return verify::run(&settings, command, |report| print(report));
        }
        Command::Stats { json, reset } => cache::show_stats(&settings, json, reset),
        Command::Config { json } => config::show(&settings, json),
        Command::Explain { object, json } => block_on(cache::explain(settings, object, json)),
        Command::Gc { max_size, all } => block_on(cache::collect_garbage(settings, max_size, all)),
        Command::Kernels(arguments) => block_on(arguments.run(settings)),
        Command::Coordinator(arguments) => serve(settings.logs_json, arguments.run(settings)),
        Command::Agent(arguments) => serve(settings.logs_json, arguments.run(settings)),
        Command::Status(arguments) => block_on(arguments.run(settings)),
        Command::Completions { .. } | Command::Cmake | Command::Doctor { .. } => unreachable!("they need no settings"),
    };
    status_of(outcome.map(|()| 0))
}

fn status_of(outcome: Outcome<u8>) -> u8 {
    outcome.unwrap_or_else(|error| fail(error, 1))
}
