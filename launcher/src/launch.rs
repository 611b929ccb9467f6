//! Decides what becomes of one command: run unchanged, compiled by kfarm, or handed back to the stock compiler.

use crate::command_line::CommandLine;
use crate::farm::Farm;
use crate::outputs::{self, show};
use crate::session::{FAILURE, Session, USAGE, report};
use crate::settings::{Settings, URL};
use crate::stats::Tally;
use crate::stop::Stop;
use crate::unit::{Compiled, UnitCompile};
use crate::{link, plain};
use kfarm_toolchain::{Invocation, Jobserver, Listing, Plain, Plan, Unit, Unsupported};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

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
    ExitCode::from(
        match Session::run(&settings, jobserver, async |session| Launch { command: &command, session }.run().await) {
            Ok(Some(status)) | Err(status) => status,
            Ok(None) => run_unchanged(&command.stock),
        },
    )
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
    session: &'a Session<'a>,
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
        let Some(listing) = self.command.list(self.session).await? else { return Ok(None) };
        let Some(plan) = Plan::new(&listing.jobs)? else { return self.plain(&listing).await };
        if let Some(flag) = self.command.flag_for_the_driver() {
            return Err(Unsupported::from(flag).into());
        }
        let compiled = self.compile(&plan).await?;
        for (unit, compiled) in plan.units.iter().zip(&compiled) {
            compiled.iter().try_for_each(|compiled| write_outputs(unit, compiled))?;
        }
        show(&listing.diagnostics);
        for compiled in &compiled {
            show(compiled.as_ref().map_or_else(|errors| errors, |compiled| &compiled.diagnostics));
            self.session.record(compiled.as_ref().map_or(&Tally::of_failure(), |compiled| &compiled.tally));
        }
        match &plan.link {
            _ if compiled.iter().any(Result::is_err) => Ok(Some(FAILURE)),
            Some(link) => link::run(self.session, &self.command.stock.program, link).await.map(Some),
            None => Ok(Some(0)),
        }
    }

    /// For each unit, its outputs or clang's errors. As with clang, one unit's errors do not stop the others.
    async fn compile(&self, plan: &Plan) -> Result<Vec<Result<Compiled, Vec<u8>>>, Stop> {
        let farm = &Farm::for_units(self.session, &plan.units)?;
        let units = plan.units.iter().map(|unit| async move {
            match (UnitCompile { unit, farm, session: self.session }).run().await {
                Err(Stop::Rejected(errors)) => Ok(Err(errors)),
                other => other.map(Ok),
            }
        });
        self.session.on_farm(farm, futures::future::try_join_all(units)).await
    }

    /// With a farm, a build may start far more compiles than this machine has cores. So one that stays takes a slot.
    async fn plain(&self, listing: &Listing) -> Result<Option<u8>, Stop> {
        if self.session.settings.url.is_none() || !self.command.may_compile() {
            return Ok(None);
        }
        let stays = || async { self.session.run_stock("the compiler", &self.command.stock).await.map(Some) };
        let plain = Plain::new(&listing.jobs).filter(|_| self.command.flag_for_the_driver().is_none());
        let Some(Plain { unit, separable }) = plain else { return stays().await };
        let farm = &Farm::for_units(self.session, std::slice::from_ref(&unit))?;
        let compile = UnitCompile { unit: &unit, farm, session: self.session };
        let compiled = match self.session.on_farm(farm, plain::compile(&compile, separable)).await {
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
        self.session.record(&compiled.tally);
        Ok(Some(0))
    }

    async fn stop(&self, stop: Stop) -> u8 {
        let (session, stock) = (self.session, &self.command.stock);
        let is_strict = session.settings.strict;
        let stop = match stop {
            Stop::Fallback(fallback) if !is_strict => {
                session.record(&Tally::of_fallback(stock, &fallback));
                return session.run_stock("the stock compiler", stock).await.unwrap_or_else(|stop| stop.report(false));
            }
            Stop::Unexplained { errors, fallback } if !is_strict => {
                let mut command = self.command.piped_with(&["-fno-crash-diagnostics"]).command();
                match session.capture("the stock compiler", &mut command).await {
                    Ok(finished) if finished.status.success() => {
                        session.record(&Tally::of_fallback(stock, &fallback));
                        show(finished.stderr);
                        return 0;
                    }
                    _ => Stop::Rejected(errors),
                }
            }
            stop => stop,
        };
        session.record(&Tally::of_failure());
        stop.report(is_strict)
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
