//! The `kfarm` program: arguments and wiring only.
#![forbid(unsafe_code)]

mod agent;
mod codegen;
mod coordinator;
mod kernels;
mod status;

use clap::{CommandFactory, Parser, Subcommand};
use kfarm_launcher::{Settings, VARIABLES, doctor, stats};
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Builds OpenMP offload code with your own clang: split per kernel, in parallel, and cached.
#[derive(Parser)]
#[command(version, override_usage = "kfarm <COMPILER> [ARGS]...\n       kfarm <COMMAND>", after_help = variables())]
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
    /// Check the toolchain with a trial build, and say how to mend what is missing
    Doctor {
        /// The compiler, the offload flags, or both, as in `clang++-19 --offload-arch=sm_90 --cuda-path=DIR`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMPILER_AND_FLAGS")]
        command: Vec<OsString>,
    },
    /// List each kernel with its source line, registers, spills, stack, shared memory, compile time and repairs
    Kernels(kernels::Arguments),
    /// Compile LLVM IR to PTX or a cubin, as llc does, with the cache, the farm, repairs and a check by ptxas
    Codegen(codegen::Arguments),
    /// Turn a failure of the GPU backend into a small file of IR for a bug report
    Reduce(codegen::ReduceArguments),
    /// Serve a farm: split modules, keep the shared cache, and queue jobs for agents
    Coordinator(coordinator::Arguments),
    /// Run a farm's jobs on this machine
    Agent(agent::Arguments),
    /// Show a farm's agents, toolchains and queue
    Status(status::Arguments),
}

fn variables() -> String {
    let lines = VARIABLES.iter().map(|at| format!("\n  {:<20}{} [default: {}]", at.name, at.meaning, at.default));
    format!("Environment:{}", lines.collect::<String>())
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    bytes.ok().filter(|&bytes| bytes > 0).ok_or("not a size such as 512MiB")
}

fn is_own(word: &OsStr) -> bool {
    word == "help" || word.to_string_lossy().starts_with('-') || Arguments::command().find_subcommand(word).is_some()
}

/// A reader that has gone, as with `| head`, is no error.
fn print(text: impl std::fmt::Display) {
    let _ = write!(std::io::stdout(), "{text}");
}

fn show_stats(json: bool, reset: bool) -> Outcome {
    let dir = Settings::from_env()?.dir.ok_or("there is no cache folder\nkfarm: hint: set KFARM_DIR")?;
    let place = dir.display();
    if reset {
        stats::reset(&dir).map_err(|error| format!("cannot write the statistics in {place}: {error}"))?;
    }
    let hint = "kfarm: hint: `kfarm stats --reset` starts them afresh";
    let stats = stats::load(&dir).map_err(|error| format!("cannot read the statistics in {place}: {error}\n{hint}"))?;
    print(if json { serde_json::to_string_pretty(&stats)? + "\n" } else { stats.to_string() });
    Ok(())
}

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    if let Some(compiler) = words.next().filter(|first| !is_own(first)) {
        return kfarm_launcher::launch(compiler.into(), words.collect());
    }
    let outcome = match Arguments::parse().command {
        Command::Stats { json, reset } => show_stats(json, reset),
        Command::Doctor { command } => {
            return u8::from(!doctor::examine(&command, |finding| print(format_args!("{finding}\n")))).into();
        }
        Command::Codegen(arguments) => return with_settings(|settings| arguments.run(settings)),
        Command::Reduce(arguments) => return with_settings(|settings| arguments.run(settings)),
        Command::Kernels(arguments) => serve(|settings| arguments.run(settings)),
        Command::Coordinator(arguments) => serve(|settings| arguments.run(settings)),
        Command::Agent(arguments) => serve(|settings| arguments.run(settings)),
        Command::Status(arguments) => serve(|settings| arguments.run(settings)),
    };
    u8::from(outcome.inspect_err(|error| eprintln!("kfarm: error: {error}")).is_err()).into()
}

/// Runs a command that reports its own errors.
fn with_settings(command: impl FnOnce(&Settings) -> u8) -> ExitCode {
    let settings = Settings::from_env().inspect_err(|error| eprintln!("kfarm: error: {error}"));
    settings.map_or(2, |settings| command(&settings)).into()
}

/// Runs a command on the main thread, with a log on standard error.
fn serve<F: Future<Output = Outcome>>(command: impl FnOnce(Settings) -> F) -> Outcome {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    tokio::runtime::Runtime::new()?.block_on(command(Settings::from_env()?))
}
