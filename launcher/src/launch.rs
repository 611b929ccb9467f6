//! Decides what becomes of one command: it runs unchanged, kfarm does its work, or the stock
//! compiler takes over.

use crate::console::{FAILURE, NOT_FOUND, USAGE, report, show};
use crate::error::CompileError;
use crate::link::{self, StockLink};
use crate::manifest::DriverCache;
use crate::planning::{self, BuildPlan};
use crate::session::Session;
use crate::trace::WholeBuild;
use crate::whole_command::{self, Cached};
use crate::wrapper::{self, BATCH_REPORT, Kind};
use crate::{compile, fallback, step_report, trace};
use kfarm_compiler::{CommandLine, Compiler, Recipe, program};
use kfarm_inputs::Uncached;
use kfarm_process::{IN_PLACE_OF, Invocation, Jobserver, Limits, NESTED, withhold_secrets};
use kfarm_settings::{Layers, Purpose, Settings, SettingsError};
use std::cell::LazyCell;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::Path;
use tracing::debug;

/// The status that a shell gives for a program that exists but cannot be started.
const CANNOT_RUN: u8 = 126;

/// Does what the command would do, and returns its exit status. Call this before opening any file
/// or starting any thread.
pub fn launch(flags: Layers, command: Invocation) -> u8 {
    let jobserver = Jobserver::inherited();
    // A command that runs unchanged needs no settings, unless the user wants to know why it does.
    let settings = LazyCell::new(|| load_settings(flags.clone()));
    if flags.asks_for_log()
        && let Err(error) = &*settings
    {
        return report(error, None, USAGE);
    }
    debug!("the command is {command}");

    let command = match program::resolve(command) {
        Ok(stock) => CommandLine::new(stock),
        Err(name) => {
            let name = name.file_name().unwrap_or_default().display();
            let hint = "put the compiler's folder on PATH, after that of the link";
            return report(
                format!("there is no {name} on PATH but kfarm itself"),
                Some(hint),
                NOT_FOUND,
            );
        }
    };
    if let Some(real) = std::env::var_os(IN_PLACE_OF)
        && program::real_path(&command.stock.program).is_none_or(|named| named != real)
    {
        return run_as(real.as_ref(), &command.stock);
    }
    if std::env::var_os(NESTED).is_some() {
        return run_unchanged(&command.stock, "another kfarm started it");
    }
    let stock_link = StockLink::of(&command);
    if Compiler::for_command(&command).is_none()
        && stock_link.is_none()
        && !command.compiles_and_links()
        && !is_step_of_traced_build(&command)
    {
        return run_unchanged(
            &command.stock,
            "it is neither a compile nor a link of device code",
        );
    }

    let settings = match &*settings {
        Ok(settings) => settings,
        Err(error) => return report(error, None, USAGE),
    };
    let ended = Session::run(settings, jobserver, async |session| {
        let status = trace::command(session, &command, run(session, &command, stock_link)).await;
        if let Some(file) = std::env::var_os(BATCH_REPORT) {
            step_report::append(session, file.as_ref());
        }
        status
    });
    match ended {
        Ok(Some(status)) | Err(status) => {
            debug!("exiting with status {status}");
            status
        }
        Ok(None) => run_unchanged(&command.stock, "it has no work that kfarm can do"),
    }
}

/// Under `kfarm run`, a compile or a link that kfarm has no work in still runs as its child, so that
/// the trace has its time and its errors.
fn is_step_of_traced_build(command: &CommandLine) -> bool {
    let links = command.may_link() && command.stock.has("-o");
    WholeBuild::is_running()
        && command.stream().is_none()
        && (links || command.is_compile() || command.compiles_and_links())
        && program::real_path(&command.stock.program).is_some()
}

fn load_settings(flags: Layers) -> Result<Settings, SettingsError> {
    let mut settings = Settings::load(flags)?;
    if std::env::var_os(BATCH_REPORT).is_some() {
        settings.purpose = Purpose::Batch {
            writes_outputs: true,
        };
    }
    settings.start_log(None);
    Ok(settings)
}

/// Becomes the command. Returns only if it cannot be started, with the status that a shell would
/// give.
fn run_unchanged(stock: &Invocation, reason: &str) -> u8 {
    debug!("running the command unchanged, since {reason}: {stock}");
    run_as(&stock.program, stock)
}

/// As `run_unchanged`, for a program that need not be the one that the command's first word names.
fn run_as(program: &Path, stock: &Invocation) -> u8 {
    let mut command = std::process::Command::new(program);
    withhold_secrets(&mut command);
    let error = command.arg0(&stock.program).args(&stock.args).exec();
    let status = if error.kind() == ErrorKind::NotFound {
        NOT_FOUND
    } else {
        CANNOT_RUN
    };
    let hint = "the first word must be a compiler, as in `kfarm clang++ -c a.cpp`, \
        or a command from `kfarm --help`";
    report(
        format!("cannot run {}: {error}", stock.program.display()),
        Some(hint),
        status,
    )
}

/// Returns the exit status, or `None` if the command has nothing for kfarm to do. `stock_link` is
/// the link that the stock driver would make of the command, which the guard must then check.
pub(crate) async fn run(
    session: &Session<'_>,
    command: &CommandLine,
    stock_link: Option<StockLink<'_>>,
) -> Option<u8> {
    let kind = Kind::of(session, &command.stock.program).await;
    // A batch that writes no outputs cannot let a wrapper run, and so asks it for clang's jobs.
    let ended = if kind == Kind::Compiler || !session.settings.writes_outputs() {
        take_over(session, command).await
    } else {
        wrapper::run(session, command, kind).await
    };
    let status = match ended {
        Ok(Some(status)) if kind == Kind::Compiler || session.has_handed_over.get() => {
            return Some(end_check(session, command, status));
        }
        Ok(Some(status)) => status,
        Ok(None) if session.settings.writes_outputs() => {
            let ended = match &stock_link {
                Some(link) => link.run(session).await,
                None if is_step_of_traced_build(command) => {
                    let stage = if command.is_compile() {
                        "the compiler"
                    } else {
                        "the linker"
                    };
                    session.run_stock(stage, &command.stock, Limits::NONE).await
                }
                None => return None,
            };
            match ended {
                Ok(status) => status,
                Err(error) => fallback::recover(session, command, error).await,
            }
        }
        Ok(None) => return None,
        Err(error) => fallback::recover(session, command, error).await,
    };
    let status = match stock_link {
        Some(link) => link.check(session, status).await,
        None => status,
    };
    Some(end_check(session, command, status))
}

/// Counts and reports the check of the command's hits. Returns the exit status.
fn end_check(session: &Session<'_>, command: &CommandLine, status: u8) -> u8 {
    if let Some(counts) = session.check.counts() {
        session.record(&counts.into());
    }
    session
        .check
        .report(session.settings, &command.stock, status)
}

/// A command's way from its words to its objects and its program. Returns the exit status, or
/// `None` if the command has nothing for kfarm to do.
async fn take_over(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Option<u8>, CompileError> {
    let Some(compiler) = Compiler::for_command(command) else {
        return note_link(session, command).await;
    };
    let driver_cache = DriverCache::new(session, compiler, command);
    let repeat = compile::find_repeat(session, driver_cache.as_ref()).await;
    if let Some(repeat) = repeat.as_ref().filter(|_| !session.check.is_on)
        && repeat.deliver(session, command)
    {
        return Ok(Some(0));
    }
    let to_check = repeat.as_ref().filter(|_| session.check.is_on);
    let whole = Cached::new(session, command);
    if let Ok(whole) = &whole
        && whole_command::repeat(session, whole).await
    {
        return Ok(Some(0));
    }

    let keeper = driver_cache.map(DriverCache::before_planning);
    let known = match &keeper {
        Some(keeper) if !session.check.is_on => keeper.known_jobs().await,
        _ => None,
    };
    let is_new_plan = known.is_none();
    let BuildPlan { plan, inputs } = match known {
        Some(known) => planning::plan_of_known_jobs(session, command, known)?,
        None => planning::plan_for_build(session, compiler, command).await?,
    };
    let keeper = keeper.map(|keeper| keeper.with_inputs(inputs));
    let status = match &plan.recipe {
        None => return note_link(session, command).await,
        Some(Recipe::Command(reason)) => {
            return fallback::run_whole(session, command, whole, reason.clone()).await;
        }
        Some(Recipe::Whole(_)) => {
            match compile::sources(session, command, &plan, keeper, to_check).await {
                Err(CompileError::Fallback(reason)) => {
                    let reason = Uncached::new(reason.code, reason.message);
                    return fallback::leave_uncached(session, command, &reason).await;
                }
                ended => ended?,
            }
        }
        Some(Recipe::Offload { .. }) => {
            compile::sources(session, command, &plan, keeper, to_check).await?
        }
        Some(Recipe::Link(_)) => {
            if let Some(keeper) = keeper.filter(|_| is_new_plan) {
                keeper.keep_link(&plan).await;
            }
            show(&plan.diagnostics);
            0
        }
    };
    match plan.link() {
        Some(job) if status != FAILURE && session.settings.writes_outputs() => {
            link::run(session, command, job).await
        }
        _ => Ok(Some(status)),
    }
}

/// Leaves a command alone. One that compiles sources as well as linking them is counted, so that
/// the statistics say why those are never hits.
async fn note_link(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Option<u8>, CompileError> {
    if !command.compiles_and_links() {
        return Ok(None);
    }
    fallback::leave_uncached(session, command, &Uncached::links()).await
}
