//! Decides what becomes of one command: it runs unchanged, kfarm does its work, or the stock
//! compiler takes over.

use crate::console::{Ending, FAILURE, NOT_FOUND, USAGE, report, show};
use crate::error::CompileError;
use crate::link::{self, StockLink};
use crate::outline::{Outline, Planning};
use crate::rare::rarely;
use crate::session::Session;
use crate::trace::WholeBuild;
use crate::wrapper::{self, BATCH_REPORT, Kind};
use crate::{batch_report, compile, fallback, trace, whole_command};
use kfarm_compiler::{CommandLine, Recipe, clang, program};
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

    let command = match resolve(command) {
        Ok(command) => command,
        Err(status) => return status,
    };
    if let Some(real) = std::env::var_os(IN_PLACE_OF)
        && program::real_path(&command.stock.program).is_none_or(|named| named != real)
    {
        return run_as(real.as_ref(), &command.stock);
    }
    if std::env::var_os(NESTED).is_some() {
        return run_unchanged(&command.stock, "another kfarm started it");
    }
    let stock_link = if is_device_linker(&command) {
        None
    } else {
        StockLink::of(&command)
    };
    if !command.may_have_work()
        && !is_device_linker(&command)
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
            batch_report::append(session, file.as_ref());
        }
        status
    });
    match ended {
        Ok(Ending::Exit(status)) | Err(status) => {
            debug!("exiting with status {status}");
            status
        }
        Ok(Ending::Unchanged) => run_unchanged(&command.stock, "it has no work that kfarm can do"),
    }
}

/// The error is the status to exit with.
pub(crate) fn resolve(command: Invocation) -> Result<CommandLine, u8> {
    program::resolve(command)
        .map(CommandLine::new)
        .map_err(|name| {
            let name = name.file_name().unwrap_or_default().display();
            let cause = format!("there is no {name} on PATH but kfarm itself");
            let hint = "put the compiler's folder on PATH, after that of the link";
            report(cause, Some(hint), NOT_FOUND)
        })
}

/// Whether this launcher has taken the place of lld in a link of HIP.
fn is_device_linker(command: &CommandLine) -> bool {
    clang::gpu_of_lld(&command.stock).is_some() && std::env::var_os(IN_PLACE_OF).is_some()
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

/// `stock_link` is the link that the stock driver would make of the command, which the guard must then check.
pub(crate) async fn run(
    session: &Session<'_>,
    command: &CommandLine,
    stock_link: Option<StockLink<'_>>,
) -> Ending {
    session.command.get_or_init(|| command.clone());
    let kind = Kind::of(session, &command.stock.program).await;
    let writes_outputs = session.settings.writes_outputs();
    // A batch that writes no outputs cannot let a wrapper run, and so asks it for clang's jobs.
    let links_hip = kind == Kind::Compiler
        && writes_outputs
        && stock_link.as_ref().is_some_and(|link| link.has_hip);
    let ended = if is_device_linker(command) {
        rarely(|| link::in_place_of_lld(session, command)).await
    } else if links_hip {
        rarely(|| wrapper::run_hip_link(session, command)).await
    } else if kind == Kind::Compiler || !writes_outputs {
        take_over(session, command).await
    } else {
        rarely(|| wrapper::run(session, command, kind)).await
    };
    let is_guarded = matches!(ended, Ok(Ending::Exit(_)))
        && !links_hip
        && (kind == Kind::Compiler || session.has_handed_over.get());
    let ended = match (ended, &stock_link) {
        (Ok(Ending::Exit(status)), _) => Ok(status),
        (Ok(Ending::Unchanged), Some(link)) if writes_outputs => rarely(|| link.run(session)).await,
        (Ok(Ending::Unchanged), None) if writes_outputs && is_step_of_traced_build(command) => {
            let stage = if command.is_compile() {
                "the compiler"
            } else {
                "the linker"
            };
            rarely(|| session.run_stock(stage, &command.stock, Limits::NONE)).await
        }
        (Ok(Ending::Unchanged), _) => return Ending::Unchanged,
        (Err(error), _) => Err(error),
    };
    let mut status = match ended {
        Ok(status) => status,
        Err(error) => rarely(|| fallback::recover(session, command, error)).await,
    };
    if let Some(link) = stock_link.filter(|_| !is_guarded) {
        status = rarely(|| link.check(session, status)).await;
        // The launchers in lld's place have traced the work, but only this one knows how the link ended.
        if links_hip && status != 0 {
            session.has_handed_over.set(false);
        }
    }
    if let Some(counts) = session.check.counts() {
        session.record(&counts.into());
    }
    Ending::Exit(
        session
            .check
            .report(session.settings, &command.stock, status),
    )
}

/// A command's way from its words to its objects and its program: plan, look up, run, deliver.
async fn take_over(session: &Session<'_>, command: &CommandLine) -> Result<Ending, CompileError> {
    if !command.is_for_clangs_driver() {
        return as_typed(session, command).await;
    }
    let planning = Planning::new(session, command);
    match planning.outline().await? {
        Outline::Command(reason) => {
            return whole_command::run(session, command, reason.as_ref()).await;
        }
        Outline::Source {
            identity,
            destination,
            warnings,
        } => {
            if let Some(hit) = compile::find(session, command, identity, &destination).await {
                show(warnings);
                return Ok(Ending::Exit(hit.report(session)));
            }
        }
        Outline::NeedsPlan => {}
    }

    rarely(|| follow_plan(session, command, &planning)).await
}

async fn follow_plan(
    session: &Session<'_>,
    command: &CommandLine,
    planning: &Planning<'_>,
) -> Result<Ending, CompileError> {
    let (plan, executor) = planning.plan().await?;
    let made = match &plan.recipe {
        None => return as_typed(session, command).await,
        Some(Recipe::Command(reason)) => {
            return whole_command::run(session, command, reason.as_ref()).await;
        }
        Some(Recipe::Link(_)) => Vec::new(),
        Some(recipe) => match (compile::sources(executor, command, plan).await, recipe) {
            (Err(CompileError::Fallback(reason)), Recipe::Plain(_)) => {
                return fallback::leave_uncached(
                    session,
                    command,
                    &Uncached::new(reason.code, reason.message),
                )
                .await;
            }
            (made, _) => made?,
        },
    };

    show(&plan.diagnostics);
    let status = made
        .iter()
        .map(|source| source.report(session))
        .max()
        .unwrap_or(0);
    match plan.link() {
        Some(job) if status != FAILURE && session.settings.writes_outputs() => {
            link::run(session, command, job).await
        }
        _ => Ok(Ending::Exit(status)),
    }
}

/// Caches a compile whole, and leaves any other command alone. One that compiles sources as well as linking
/// them is counted, unless it can be taken apart, so that the statistics say why those are never hits.
async fn as_typed(session: &Session<'_>, command: &CommandLine) -> Result<Ending, CompileError> {
    if command.is_compile() {
        whole_command::run(session, command, None).await
    } else if let Some(status) =
        rarely(|| whole_command::compile_and_link(session, command)).await?
    {
        Ok(Ending::Exit(status))
    } else if command.compiles_and_links() {
        rarely(async || fallback::leave_uncached(session, command, &Uncached::links()).await).await
    } else {
        Ok(Ending::Unchanged)
    }
}
