//! What clang's driver lists for a command, as a cached step, so that a compile after an edit need not start it.

use crate::error::CompileError;
use crate::session::Session;
use crate::step::{self, Ingredients, Key, Made, Step};
use kfarm_compiler::{CommandLine, PlanError, clang};
use kfarm_inputs::{InputSnapshot, Observation, Subject, Uncached, machine};
use kfarm_process::{Runner, Spool};
use kfarm_proto::Failure;
use std::ffi::OsString;

const JOBS: &str = "jobs";

struct Listing<'a> {
    session: &'a Session<'a>,
    command: &'a CommandLine,
    key: Key,
}

/// All that the driver is given.
pub(crate) fn request(command: &CommandLine) -> Vec<OsString> {
    let mut words = vec![
        command.stock.program.clone().into(),
        std::env::current_dir().unwrap_or_default().into(),
        std::env::var_os("PWD").unwrap_or_default(),
    ];
    words.extend(command.piped_with(&[]).args);
    words.extend(command.expanded().cloned());
    words
}

pub(crate) fn must_run_driver(command: &CommandLine) -> Option<Uncached> {
    (command.has_unread_words() || command.database().is_some())
        .then(|| Uncached::new("plan", "the driver must run every time"))
}

fn as_failure(error: impl Into<CompileError>) -> PlanError {
    PlanError::Driver(Failure::environment(error.into()))
}

/// The driver only lists its jobs, which is too quick to need a slot.
pub(crate) fn runner<'a>(session: &'a Session<'_>) -> Result<Runner<'a>, PlanError> {
    Ok(Runner::new(session.settings.limits)
        .with_temporary_folder(session.scratch().map_err(as_failure)?))
}

impl Step for Listing<'_> {
    type Error = PlanError;
    const IS_WORK: bool = false;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, PlanError> {
        let session = self.session;
        let observation = session.observe(Subject::Driver, 0).map_err(as_failure)?;
        let runner = runner(session)?.watched_by(observation.as_ref().map(Observation::watch));
        let jobs = clang::ask(self.command, runner).await?;
        let made = Made {
            status: jobs.is_none().into(),
            snapshot: session.observed(observation.as_ref()).await.snapshot,
            ..Made::default()
        };
        Ok(made.with(JOBS, jobs.map(Spool::of)))
    }
}

/// What `clang::ask` gives, and what that depends on.
pub(crate) async fn obtain(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<(Option<Vec<u8>>, InputSnapshot), PlanError> {
    let mut list = Ingredients::new();
    list.add_words(&request(command));
    list.add_variables(machine::OF_THE_C_LIBRARY);
    let mut key = Key {
        is_private: true,
        flaw: must_run_driver(command),
        ..Key::new("driver", list.identity())
    };
    // The jobs name temporary files. A link would use those, and a check would compare them.
    if session.check.is_on || command.may_link() && command.may_have_sources() {
        key.flaw = Some(Uncached::new(
            "plan",
            "the jobs' temporary files are new each time",
        ));
    }
    let made = step::obtain(
        session,
        &Listing {
            session,
            command,
            key,
        },
    )
    .await?;
    let jobs = made.bytes(JOBS).map_err(as_failure)?;
    Ok(((made.status == 0).then_some(jobs), made.snapshot))
}
