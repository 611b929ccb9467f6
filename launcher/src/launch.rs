//! Decides what becomes of one command: run unchanged, compiled by kfarm, or handed back to the stock compiler.

use crate::command_line::CommandLine;
use crate::executor::Executor;
use crate::link::{LinkJob, StockLink};
use crate::manifest::{self, DriverRun, DriverCache, ManifestLookup};
use crate::outputs::{Destination, show};
use crate::session::{FAILURE, NESTED, Session, USAGE, report};
use crate::settings::{Layers, Settings};
use crate::stats::StatsDelta;
use crate::error::CompileError;
use crate::unit::{Compiled, UnitCompile};
use crate::{program, trace};
use kfarm_agent::facts::{Start, path_of};
use kfarm_telemetry::names::FILE;
use kfarm_toolchain::{Invocation, Jobserver, Listing, Plan, Unit, Unsupported};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

/// Does what `program args` would do. Call it before opening any file or starting any thread.
pub fn launch(flags: Layers, program: PathBuf, args: Vec<OsString>) -> ExitCode {
    let command = match program::resolve(program, args) {
        Ok(stock) => CommandLine::new(stock),
        Err(name) => {
            let cause =
                format!("there is no {} on PATH but kfarm itself", name.file_name().unwrap_or_default().display());
            return report(cause, Some("put the compiler's folder on PATH, after that of the link"), 127).into();
        }
    };
    if std::env::var_os(NESTED).is_some() {
        return run_unchanged(&command.stock).into();
    }
    if !command.may_offload() && !command.may_compile() && StockLink::of(&command).is_none() {
        return run_unchanged(&command.stock).into();
    }
    let jobserver = Jobserver::inherited();
    let settings = match Settings::load(flags) {
        Ok(settings) => settings,
        Err(error) => return report(error, None, USAGE).into(),
    };
    ExitCode::from(
        match Session::run(&settings, jobserver, async |session| {
            trace::command(session, &command, Launch { command: &command, session }.run()).await
        }) {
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

pub(crate) struct Launch<'a> {
    pub command: &'a CommandLine,
    pub session: &'a Session<'a>,
}

/// A unit's outputs, or its errors.
type Ending = Result<Compiled, Vec<u8>>;

impl Launch<'_> {
    /// The exit status, or `None` if the command has nothing for kfarm to do.
    pub async fn run(self) -> Option<u8> {
        let ended = match self.take_over().await {
            Ok(None) if self.session.settings.writes_outputs() => {
                StockLink::of(self.command)?.run(self.session).await.map(Some)
            }
            ended => ended,
        };
        match ended {
            Ok(status) => status,
            Err(error) => Some(self.error(error).await),
        }
    }

    async fn take_over(&self) -> Result<Option<u8>, CompileError> {
        if !self.command.may_offload() && !self.command.may_compile() {
            return Ok(None);
        }
        let memo = DriverCache::new(self.session, self.command);
        if let Some(memo) = &memo
            && self.repeat(memo).await.is_some()
        {
            return Ok(Some(0));
        }
        self.attempt(memo.as_ref()).await
    }

    /// Gives the outputs without starting any program, if the cache has them.
    async fn repeat(&self, memo: &DriverCache<'_>) -> Option<()> {
        let _span = kfarm_telemetry::open("source look-up");
        let (memo, to) = memo.find().await?;
        let hit = ManifestLookup::new(self.session, memo.identity.as_ref()?, path_of(&memo.source))?.find(&to).await?;
        self.write(&to, &hit).ok()?;
        show([&memo.diagnostics[..], &hit.diagnostics].concat());
        self.session.record(&hit.delta);
        Some(())
    }

    fn write(&self, to: &Destination, compiled: &Compiled) -> Result<(), CompileError> {
        if self.session.settings.writes_outputs() { to.write(compiled) } else { Ok(()) }
    }

    async fn attempt(&self, memo: Option<&DriverCache<'_>>) -> Result<Option<u8>, CompileError> {
        let start = Start::now(".".as_ref());
        let Some(mut listing) = self.command.list(self.session).await? else { return Ok(None) };
        let (mut planned, mut saves_temps) = (Plan::new(&listing.jobs), false);
        if planned.is_err()
            && let Some(plainer) = self.command.without_save_temps()
            && let Some(other) = plainer.list(self.session).await?
        {
            (planned, listing, saves_temps) = (Plan::new(&other.jobs), other, true);
        }
        let for_the_driver = self.command.flag_for_the_driver();
        let Some(mut plan) = planned? else {
            let unit = Unit::plain(&listing.jobs).filter(|_| for_the_driver.is_none());
            return self.plain(unit, &listing, memo.map(|memo| (memo, start))).await;
        };
        if let Some(flag) = for_the_driver.filter(|_| !plan.units.is_empty()) {
            return Err(Unsupported::from(flag).into());
        }
        let endings =
            self.compile(&mut plan, &listing, memo.filter(|_| !saves_temps).map(|memo| (memo, start))).await?;
        if saves_temps && self.session.settings.writes_outputs() && endings.iter().all(Result::is_ok) {
            // The files are the stock compiler's, as far as it gets. Its outputs are then replaced.
            self.session
                .capture("the stock compiler", &mut self.command.piped_with(&["-fno-crash-diagnostics"]).command())
                .await?;
        }
        self.deliver(&plan, &listing, endings).await.map(Some)
    }

    /// As with clang, one unit's errors do not stop the others.
    async fn compile(
        &self,
        plan: &mut Plan,
        listing: &Listing,
        memo: Option<(&DriverCache<'_>, Start)>,
    ) -> Result<Vec<Ending>, CompileError> {
        let session = self.session;
        plan.units.iter_mut().for_each(|unit| session.base.iter().for_each(|base| base.relocate(unit)));
        let (executor, links) = (&Executor::for_units(session, &plan.units)?, plan.link.is_some());
        let memo = memo.filter(|_| plan.units.len() == 1 && !links);
        let units = plan.units.iter().map(|unit| async move {
            let identity = manifest::identify(session, executor, unit).await?;
            if let Some((memo, start)) = memo {
                memo.keep(&DriverRun { program: &self.command.stock.program, listing, unit, executor }, &identity, start)
                    .await;
            }
            let (compile, to) = (UnitCompile { unit, executor, session }, Destination::of(unit, links));
            match trace::about("source", FILE, unit.source.display(), compile.run(&identity, &to)).await {
                Err(CompileError::Rejected(errors)) => Ok(Err(errors)),
                other => other.map(Ok),
            }
        });
        session.on_farm(executor, futures::future::try_join_all(units)).await
    }

    async fn deliver(&self, plan: &Plan, listing: &Listing, endings: Vec<Ending>) -> Result<u8, CompileError> {
        let writes_outputs = self.session.settings.writes_outputs();
        for (unit, ending) in plan.units.iter().zip(&endings) {
            ending.iter().try_for_each(|compiled| self.write(&Destination::of(unit, false), compiled))?;
        }
        show(&listing.diagnostics);
        for (unit, ending) in plan.units.iter().zip(&endings) {
            show(ending.as_ref().map_or_else(|errors| errors, |compiled| &compiled.diagnostics));
            match ending {
                Ok(compiled) => self.session.record(&compiled.delta),
                // As clang does for a plain file.
                Err(_) if unit.devices.is_empty() => {
                    _ = (writes_outputs && unit.object.is_file()).then(|| std::fs::remove_file(&unit.object))
                }
                Err(_) => self.session.record(&StatsDelta::of_failure()),
            }
        }
        match &plan.link {
            _ if endings.iter().any(Result::is_err) => Ok(FAILURE),
            Some(job) if writes_outputs => Ok(self.link(&LinkJob::new(job)).await),
            _ => Ok(0),
        }
    }

    async fn link(&self, job: &LinkJob) -> u8 {
        let status = match job.run(self.session, self.command).await {
            Ok(status) => status,
            Err(error) => self.error(error).await,
        };
        if status != 0 {
            job.remove_output();
        }
        status
    }

    /// A file without offload code that kfarm cannot handle is no fallback. With a farm, a build may start far more
    /// compiles than this machine has cores, so the stock compiler then takes a slot.
    async fn plain(
        &self,
        unit: Option<Unit>,
        listing: &Listing,
        memo: Option<(&DriverCache<'_>, Start)>,
    ) -> Result<Option<u8>, CompileError> {
        if let Some(unit) = unit {
            let mut plan = Plan { units: vec![unit], link: None };
            let delivered = async {
                let endings = self.compile(&mut plan, listing, memo).await?;
                self.deliver(&plan, listing, endings).await
            };
            match delivered.await {
                Err(CompileError::Fallback(_)) => {}
                other => return other.map(Some),
            }
        }
        let settings = self.session.settings;
        match settings.url.is_some() && settings.writes_outputs() && self.command.may_compile() {
            true => self.session.run_stock("the compiler", &self.command.stock).await.map(Some),
            false => Ok(None),
        }
    }

    /// Ends a command that kfarm could not finish. Where the stock compiler takes a link over, the guard follows it.
    async fn error(&self, error: CompileError) -> u8 {
        let stock_link = StockLink::of(self.command);
        let status = self.fall_back_or_fail(error).await;
        match stock_link {
            Some(link) => link.check(self.session, status).await,
            None => status,
        }
    }

    async fn fall_back_or_fail(&self, error: CompileError) -> u8 {
        let (session, stock) = (self.session, &self.command.stock);
        let is_strict = session.settings.strict;
        let error = match error {
            // The stock compiler adds nothing to the cache.
            CompileError::Fallback(fallback) | CompileError::Unexplained { fallback, .. }
                if !is_strict && !session.settings.writes_outputs() =>
            {
                session.record(&StatsDelta::of_fallback(stock, &fallback));
                return 0;
            }
            CompileError::Fallback(fallback) if !is_strict => {
                session.record(&StatsDelta::of_fallback(stock, &fallback));
                return session.run_stock("the stock compiler", stock).await.unwrap_or_else(|error| error.report(false));
            }
            CompileError::Unexplained { errors, fallback } if !is_strict => {
                let mut command = self.command.piped_with(&["-fno-crash-diagnostics"]).command();
                match session.capture("the stock compiler", &mut command).await {
                    Ok(finished) if finished.status.success() => {
                        session.record(&StatsDelta::of_fallback(stock, &fallback));
                        show(finished.stderr);
                        return 0;
                    }
                    _ => CompileError::Rejected(errors),
                }
            }
            error => error,
        };
        session.record(&StatsDelta::of_failure());
        error.report(is_strict)
    }
}
