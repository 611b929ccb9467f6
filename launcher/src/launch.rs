//! Decides what becomes of one command: run unchanged, compiled by kfarm, or handed back to the stock compiler.

use crate::command_line::CommandLine;
use crate::farm::Farm;
use crate::outputs::{self, show};
use crate::settings::{STRICT, Settings, URL};
use crate::stats::{self, Tally};
use crate::stop::{Fallback, Stop};
use crate::unit::{Compiled, UnitCompile};
use crate::{plain, signals};
use kfarm_agent::{run_failure, scratch_folder};
use kfarm_toolchain::{Invocation, Jobserver, Listing, Plain, Plan, Slots, Unit, Unsupported, diagnostics};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const FAILURE: u8 = 1;
const USAGE: u8 = 2;

/// Does what `program args` would do. Call it before opening any file or starting any thread.
pub fn launch(program: PathBuf, args: Vec<OsString>) -> ExitCode {
    let command = CommandLine::new(Invocation { program, args });
    let has_farm = std::env::var_os(URL.name).is_some_and(|url| !url.is_empty());
    if !(command.may_offload() || has_farm && command.may_compile()) {
        return run_unchanged(&command.stock).into();
    }
    let jobserver = Jobserver::inherited();
    let settings = match Settings::from_env() {
        Ok(settings) => settings,
        Err(error) => return report(error, None, USAGE).into(),
    };
    // One thread starts every tool. The runtime's end waits for writes to the cache, so none is left half done.
    let ended = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let slots = Slots::new(settings.slots, Slots::default_folder().as_deref(), jobserver);
        runtime.block_on(signals::interruptible(Launch { command: &command, settings: &settings, slots }.run()))
    });
    ExitCode::from(match ended {
        Ok(Ok(Some(status))) => status,
        Ok(Ok(None)) => run_unchanged(&command.stock),
        Ok(Err(signal)) => signals::die_of(signal),
        Err(error) => report(format!("cannot start: {error}"), None, FAILURE),
    })
}

fn report(cause: impl std::fmt::Display, hint: Option<&str>, status: u8) -> u8 {
    show(format!("kfarm: error: {cause}\n{}", hint.map(|hint| format!("kfarm: hint: {hint}\n")).unwrap_or_default()));
    status
}

/// Becomes the command. Returns only if it cannot be started, with the status that a shell would give.
fn run_unchanged(stock: &Invocation) -> u8 {
    let error = std::process::Command::new(&stock.program).args(&stock.args).exec();
    let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    let hint = "the first word must be a compiler, as in `kfarm clang++ -c a.cpp`, or a command from `kfarm --help`";
    report(format!("cannot run {}: {error}", stock.program.display()), Some(hint), status)
}

struct Launch<'a> {
    command: &'a CommandLine,
    settings: &'a Settings,
    slots: Slots,
}

impl Launch<'_> {
    /// The exit status, or `None` if the command has nothing for kfarm to do.
    async fn run(self) -> Option<u8> {
        match self.attempt().await {
            Ok(status) => status,
            Err(stop) => Some(self.stop(stop).await),
        }
    }

    async fn attempt(&self) -> Result<Option<u8>, Stop> {
        let folder = scratch_folder().map_err(Stop::environment("make a temporary folder"))?;
        let scratch = folder.path();
        let mut driver = self.command.listing().command();
        let listing = match self.settings.limits.run(driver.env("TMPDIR", scratch)).await {
            Ok(finished) if finished.status.success() => Listing::parse(&finished.stderr),
            // Not clang, or a command line that clang rejects in its own words.
            Ok(_) | Err(kfarm_toolchain::RunError::Io(_)) => return Ok(None),
            Err(limit) => return Err(run_failure("the compiler driver", &limit).into()),
        };
        if listing.has_error {
            return Ok(None);
        }
        let Some(plan) = Plan::new(&listing.jobs)? else { return self.plain(&listing, scratch).await };
        if let Some(flag) = self.command.flag_for_the_driver() {
            return Err(Unsupported::from(flag).into());
        }
        let compiled = self.compile(&plan, scratch).await?;
        for (unit, compiled) in plan.units.iter().zip(&compiled) {
            compiled.iter().try_for_each(|compiled| write_outputs(unit, compiled))?;
        }
        show(&listing.diagnostics);
        for compiled in &compiled {
            show(compiled.as_ref().map_or_else(|errors| errors, |compiled| &compiled.diagnostics));
            self.record(compiled.as_ref().map_or(&Tally::of_failure(), |compiled| &compiled.tally));
        }
        match &plan.link {
            _ if compiled.iter().any(Result::is_err) => Ok(Some(FAILURE)),
            Some(link) => self.link(link).await.map(Some),
            None => Ok(Some(0)),
        }
    }

    /// For each unit, its outputs or clang's errors. As with clang, one unit's errors do not stop the others.
    async fn compile(&self, plan: &Plan, scratch: &Path) -> Result<Vec<Result<Compiled, Vec<u8>>>, Stop> {
        let farm = &Farm::new(&plan.units, self.settings, scratch);
        let units = plan.units.iter().map(|unit| async move {
            match (UnitCompile { unit, farm, settings: self.settings, slots: &self.slots, scratch }).run().await {
                Err(Stop::Rejected(errors)) => Ok(Err(errors)),
                other => other.map(Ok),
            }
        });
        self.on_farm(farm, futures::future::try_join_all(units)).await
    }

    async fn on_farm<T>(&self, farm: &Farm<'_>, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        let done = farm.serving(&self.slots, work).await;
        farm.usage().into_iter().for_each(|usage| self.record(&Tally::of_farm(usage)));
        done
    }

    /// With a farm, a build may start far more compiles than this machine has cores. So one that stays takes a slot.
    async fn plain(&self, listing: &Listing, scratch: &Path) -> Result<Option<u8>, Stop> {
        if self.settings.url.is_none() || !self.command.may_compile() {
            return Ok(None);
        }
        let stays = || async { self.run_stock("the compiler", &self.command.stock).await.map(Some) };
        let plain = Plain::new(&listing.jobs).filter(|_| self.command.flag_for_the_driver().is_none());
        let Some(Plain { unit, separable }) = plain else { return stays().await };
        let farm = &Farm::new(std::slice::from_ref(&unit), self.settings, scratch);
        let compile = UnitCompile { unit: &unit, farm, settings: self.settings, slots: &self.slots, scratch };
        let compiled = match self.on_farm(farm, plain::compile(&compile, separable)).await {
            Ok(Some(compiled)) if write_outputs(&unit, &compiled).is_ok() => compiled,
            Ok(_) | Err(Stop::Fallback(_)) => return stays().await,
            Err(Stop::Rejected(errors)) => {
                show([&listing.diagnostics[..], &errors].concat());
                // As clang does for a plain file.
                let _ = unit.object.is_file().then(|| std::fs::remove_file(&unit.object));
                return Ok(Some(FAILURE));
            }
            Err(stop) => return Err(stop),
        };
        show([&listing.diagnostics[..], &compiled.diagnostics].concat());
        self.record(&compiled.tally);
        Ok(Some(0))
    }

    async fn link(&self, link: &Invocation) -> Result<u8, Stop> {
        let status = self.run_stock("the linker", link).await?;
        if status != 0 {
            let driver = self.command.stock.program.file_name().unwrap_or_default().display();
            show(format!(
                "{driver}: error: linker command failed with exit code {status} (use -v to see invocation)\n"
            ));
        }
        Ok(status)
    }

    /// Runs a command on the user's own streams, but in a slot and under the limits.
    async fn run_stock(&self, stage: &str, invocation: &Invocation) -> Result<u8, Stop> {
        let folder = scratch_folder().ok();
        let mut command = invocation.command();
        command.envs(folder.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let _slot = self.slots.acquire().await;
        let finished = self.settings.limits.run_attached(&mut command).await;
        let status = finished.map_err(|error| run_failure(stage, &error))?.status;
        // What a command leaves when it ends by itself is meant for the user, like a crash report.
        let _ = folder.map(|folder| std::fs::remove_dir(folder.keep()));
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).map_or(FAILURE, |code| code as u8))
    }

    async fn stop(&self, stop: Stop) -> u8 {
        let stop = match stop {
            Stop::Fallback(fallback) if !self.settings.strict => {
                self.record(&Tally::of_fallback(&self.command.stock, &fallback));
                match self.run_stock("the stock compiler", &self.command.stock).await {
                    Ok(status) => return status,
                    Err(stop) => stop,
                }
            }
            stop => {
                self.record(&Tally::of_failure());
                stop
            }
        };
        match stop {
            Stop::Rejected(errors) => {
                show(errors);
                FAILURE
            }
            Stop::Limit { message, variable } => {
                report(message, Some(&format!("raise {variable} to allow more")), FAILURE)
            }
            Stop::FarmLost(Fallback { code, message, .. }) => {
                let hint = format!("without {}=1, this machine would take over", STRICT.name);
                report(format!("{message} [{code}]"), Some(&hint), FAILURE)
            }
            Stop::Fallback(Fallback { code, message, diagnostics }) => {
                show(diagnostics::without_colour(diagnostics.as_bytes()));
                let hint = format!("without {}=1, the stock compiler would take over", STRICT.name);
                report(format!("{message} [{code}]"), self.settings.strict.then_some(&hint), FAILURE)
            }
        }
    }

    fn record(&self, tally: &Tally) {
        if self.settings.verbose {
            show(tally.summary().map(|line| format!("kfarm: {line}\n")).collect::<String>());
        }
        if let Some(dir) = &self.settings.dir {
            // Statistics are not worth a failed build.
            let _ = stats::add(dir, tally);
        }
    }
}

/// The object goes last: a build tool that finds it will trust the depfile.
fn write_outputs(unit: &Unit, compiled: &Compiled) -> Result<(), Stop> {
    let depfile = unit.depfile.as_ref().map(|request| &request.path).zip(compiled.depfile.as_ref());
    for (path, contents) in depfile.into_iter().chain([(&unit.object, &compiled.object)]) {
        outputs::write(path, contents).map_err(Stop::environment(format!("write {}", path.display())))?;
    }
    Ok(())
}
