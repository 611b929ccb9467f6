//! The `kfarm` program: arguments and wiring only.

#![forbid(unsafe_code)]

mod advise;
mod agent;
mod batch;
mod cache;
mod codegen;
mod config;
mod coordinator;
mod dashboard;
mod doctor;
mod headers;
mod hosting;
mod interface;
mod kernels;
mod output;
mod run;
mod slurm;
mod status;
mod trace;
mod values;

use hosting::block_on;
use interface::Command;
use kfarm_compiler::program::is_a_compilers_name;
use kfarm_launcher::console::USAGE;
use kfarm_launcher::launch;
use kfarm_process::{IN_PLACE_OF, Invocation};
use kfarm_settings::{Layers, Settings};
use output::{Outcome, fail, print, status_of};
use std::ffi::OsString;
use std::process::ExitCode;
use tracing::Level;

fn main() -> ExitCode {
    kfarm_process::signals::keep_exit_statuses();
    let mut words = std::env::args_os();
    let called_as = words.next().unwrap_or_default();
    dispatch(called_as, words.collect()).into()
}

/// Returns the exit status.
fn dispatch(called_as: OsString, mut words: Vec<OsString>) -> u8 {
    if is_a_compilers_name(&called_as) || std::env::var_os(IN_PLACE_OF).is_some() {
        words.insert(0, called_as);
        return launch(Layers::default(), invocation(words));
    }
    let flags = match Layers::of_flags(&mut words) {
        Ok(flags) => flags,
        Err(error) => return fail(error, USAGE),
    };
    if words.first().is_some_and(|first| !interface::is_own(first)) {
        return launch(flags, invocation(words));
    }

    let command = interface::parse(called_as, &words);
    let settings = Settings::load(flags);
    if let Ok(settings) = &settings {
        settings.start_log(unasked_log_level(&command));
    }
    match (command, settings) {
        (Command::Completions { shell }, _) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut interface::describe(), "kfarm", &mut script);
            print(String::from_utf8_lossy(&script));
            0
        }
        (Command::Cmake, _) => {
            print(include_str!("../cmake/Kfarm.cmake"));
            0
        }
        (Command::Doctor(arguments), settings) => arguments.run(settings),
        (_, Err(error)) => fail(error, USAGE),
        (command, Ok(settings)) => status_of(run(command, settings, words)),
    }
}

/// `words` must not be empty.
fn invocation(mut words: Vec<OsString>) -> Invocation {
    Invocation {
        program: words.remove(0).into(),
        args: words,
    }
}

/// A service logs even if nobody asks it to.
fn unasked_log_level(command: &Command) -> Option<Level> {
    match command {
        Command::Coordinator(_)
        | Command::Agent(_)
        | Command::Slurm(slurm::Command::Agents { .. }) => Some(Level::INFO),
        _ => None,
    }
}

/// `words` are the command's own. Returns the exit status.
fn run(command: Command, settings: Settings, words: Vec<OsString>) -> Outcome<u8> {
    match command {
        Command::Codegen(arguments) => return Ok(arguments.run(&settings)),
        Command::Reduce(arguments) => return Ok(arguments.run(&settings, words)),
        Command::Verify { command } => {
            return Ok(kfarm_commands::verify::run(
                &settings,
                invocation(command),
                |report| print(report),
            ));
        }
        Command::Headers(arguments) => return arguments.run(&settings),
        Command::Submit(arguments) => return arguments.run(&settings),
        Command::Batch(command) => return command.run(settings),
        Command::Slurm(command) => return command.run(&settings),
        Command::Run(arguments) => return arguments.run(&settings),
        Command::Trace(command) => command.run(&settings)?,
        Command::Advise(arguments) => arguments.run(&settings)?,
        Command::Dashboard(arguments) => block_on(arguments.run(settings))?,
        Command::Stats { form, reset } => block_on(cache::show_stats(settings, form, reset))?,
        Command::Config(form) => config::show(&settings, form.json),
        Command::Explain { object, form } => block_on(cache::explain(settings, object, form))?,
        Command::Gc {
            max_size,
            max_files,
            all,
        } => {
            let mut settings = settings;
            settings.max_files = max_files.unwrap_or(settings.max_files);
            block_on(cache::collect_garbage(settings, max_size, all))?
        }
        Command::Kernels(arguments) => block_on(arguments.run(settings))?,
        Command::Coordinator(arguments) => block_on(arguments.run(settings))?,
        Command::Agent(arguments) => block_on(arguments.run(settings))?,
        Command::Status(arguments) => block_on(arguments.run(settings))?,
        Command::Completions { .. } | Command::Cmake | Command::Doctor(_) => {
            unreachable!("they need no settings")
        }
    }
    Ok(0)
}
