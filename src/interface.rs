//! The commands and their help.

use crate::output::Form;
use crate::values::size;
use crate::{
    advise, agent, batch, codegen, coordinator, dashboard, doctor, headers, kernels, run, slurm,
    status, trace,
};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use kfarm_settings::{Kind, VARIABLES, Variable};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Builds GPU code with your own compilers: split per kernel, in parallel, and cached.
#[derive(Parser)]
#[command(
    version,
    override_usage = "kfarm [SETTINGS] <COMPILER> [ARGS]...\n       kfarm [SETTINGS] <COMMAND>"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show hits, misses, the cache's size, time saved, and fallbacks by reason
    Stats {
        #[command(flatten)]
        form: Form,
        /// Set the counters to zero first. The cache is kept
        #[arg(long)]
        reset: bool,
    },
    /// Say why an object's last compile missed the cache
    Explain {
        object: PathBuf,
        #[command(flatten)]
        form: Form,
    },
    /// Remove what was used least recently, until the cache is within its size
    Gc {
        /// [default: KFARM_MAX_SIZE]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        max_size: Option<u64>,
        /// [default: KFARM_MAX_FILES]
        #[arg(long, value_name = "COUNT", conflicts_with = "all")]
        max_files: Option<u64>,
        /// Remove everything. The statistics, batches and history are kept
        #[arg(long, conflicts_with = "max_size")]
        all: bool,
    },
    /// Show each setting, and where its value comes from
    Config(Form),
    /// Check the toolchain with a trial build, and say how to mend what is missing
    Doctor(doctor::Arguments),
    /// Compile or link with and without kfarm, and compare kernels, symbols, floating-point
    /// instructions and resources
    ///
    /// Given a linked program instead, check that each of its device images has every kernel,
    /// variable and constructor
    Verify {
        #[arg(
            required = true,
            trailing_var_arg = true,
            allow_hyphen_values = true,
            value_name = "COMMAND_OR_PROGRAM"
        )]
        command: Vec<OsString>,
    },
    /// List each kernel with its source line, registers, spills, stack, shared memory, compile time
    /// and repairs
    Kernels(kernels::Arguments),
    /// Name the headers that are worth precompiling in a build
    Headers(headers::Arguments),
    /// Compile LLVM IR to PTX or a cubin, as llc does, with the cache, the farm, repairs and a
    /// check by ptxas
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
    /// List what would shorten a build, with the seconds at stake
    Advise(advise::Arguments),
    /// List the builds in the history, compare two, or export one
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

/// A setting's flag is here only for the help and the completions. `Layers` reads it.
fn flag_of(setting: &Variable) -> clap::Arg {
    let help = format!(
        "{} [variable: {}] [default: {}]",
        setting.meaning, setting.name, setting.default
    );
    let flag = clap::Arg::new(setting.name)
        .long(setting.flag())
        .help_heading("Settings")
        .help(help);
    if setting.kind == Kind::Switch {
        flag.value_name("0|1").num_args(0..=1).require_equals(true)
    } else {
        flag.value_name("VALUE")
    }
}

/// The whole interface, with the settings.
pub fn describe() -> clap::Command {
    let mut command = Arguments::command();
    let mut secrets = "Environment:".to_owned();
    for setting in VARIABLES {
        if setting.kind == Kind::Secret {
            secrets += &format!("\n  {:<23}{}", setting.name, setting.meaning);
        } else {
            command = command.arg(flag_of(setting));
        }
    }
    command.after_help(secrets)
}

/// Whether the first word is kfarm's own, and not a compiler.
pub fn is_own(word: &OsStr) -> bool {
    word.to_str().is_some_and(|word| {
        word == "help" || word.starts_with('-') || Command::has_subcommand(word)
    })
}

/// Exits after `--help` or a mistake.
pub fn parse(called_as: OsString, words: &[OsString]) -> Command {
    let matches = describe().get_matches_from([&called_as].into_iter().chain(words));
    Arguments::from_arg_matches(&matches)
        .unwrap_or_else(|error| error.exit())
        .command
}
