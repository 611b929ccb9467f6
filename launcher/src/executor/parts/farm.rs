//! Takes some work to a farm, or says why it stays here.

use super::listing::{self, stays};
use super::on_farm::OnFarm;
use super::trial::try_out;
use super::work::Work;
use crate::console::show;
use crate::error::{CompileError, WorkError};
use crate::executor::outage::Outage;
use crate::executor::patience::NO_AGENT;
use crate::executor::remote::Remote;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::step::{self, Made};
use kfarm_cache::Store;
use kfarm_inputs::{InputSnapshot, Uncached, bytes_of, machine, path_of};
use kfarm_process::Spool;
use kfarm_proto::{Failure, Parts};
use prost::bytes::Bytes;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

/// A compiler may read these for any source, though not in its trial.
const LIKELY_VARIABLES: &str =
    "PWD SOURCE_DATE_EPOCH GCC_COLORS GCC_URLS GCC_EXTRA_DIAGNOSTIC_OUTPUT EDG_COLORS NOCOLOR";

pub(crate) struct Farm<'a> {
    session: &'a Session<'a>,
    remote: Remote<'a>,
}

impl Drop for Farm<'_> {
    fn drop(&mut self) {
        self.remote.report_to(self.session);
    }
}

/// Only variables that a compiler reads leave this machine.
fn variables_for(trials: &[InputSnapshot]) -> BTreeMap<String, Bytes> {
    let read = trials
        .iter()
        .flat_map(|trial| &trial.as_message().variables)
        .filter(|fact| fact.value.is_some());
    let read = Vec::from_iter(read.map(|fact| path_of(&fact.name).display().to_string())).join(" ");
    let set = [
        LIKELY_VARIABLES,
        machine::OF_THE_LOCALE,
        machine::OF_THE_TERMINAL,
        &read,
    ]
    .into_iter()
    .flat_map(machine::variables);
    let mut variables =
        BTreeMap::from_iter(set.map(|(name, value)| (name.display().to_string(), bytes_of(value))));
    // GCC cuts its messages to the width of the terminal at its standard input.
    if let Ok(size) = rustix::termios::tcgetwinsize(io::stdin()) {
        variables
            .entry("COLUMNS".to_owned())
            .or_insert(size.ws_col.to_string().into());
    }
    variables
}

impl<'a> Farm<'a> {
    /// Returns `None` if there is none, or if it is to get no files.
    pub fn of(session: &'a Session<'a>) -> Option<Self> {
        let url = session
            .settings
            .url
            .as_deref()
            .filter(|_| session.settings.sends_files)?;
        let remote = Remote::new(
            url,
            session,
            Store::local(None),
            session.shared().farm.clone(),
        );
        Some(Self { session, remote })
    }

    pub fn has_served(&self) -> bool {
        let usage = self.remote.usage.borrow();
        usage.farm_requests + usage.farm_source_hits > 0
    }

    /// Counts a compile that no agent gets.
    pub fn note_stay(&self, source: &Path, reason: &Uncached) {
        let settings = self.session.settings;
        // A farm without agents may be meant as a store.
        if reason.code == NO_AGENT && reason.message != Failure::empty_farm().message {
            let note = Outage::new(settings.writable_dir(), &reason.message);
            if !note.is_recent() {
                note.note();
                show(format!(
                    "kfarm: warning: compiling on this machine: {} [{NO_AGENT}]\n",
                    reason.message.replace(char::is_control, "?")
                ));
            }
        }
        self.session.record(&StatsDelta::of_stay(source, reason));
    }

    /// Returns `None` if the commands must run here. That includes those that fail, whose errors then come from this
    /// machine. Nothing has been written or printed.
    pub async fn run(&self, work: &Work<'_>) -> Result<Option<Made>, CompileError> {
        if self.remote.is_lost() {
            return Ok(None);
        }
        match self.try_run(work).await {
            Ok(made) => Ok(Some(made)),
            Err(WorkError::Other(error)) => Err(error),
            Err(WorkError::Own(_)) if self.remote.is_lost() => Ok(None),
            Err(WorkError::Own(reason)) => {
                self.note_stay(work.source, &reason);
                Ok(None)
            }
        }
    }

    async fn try_run(&self, work: &Work<'_>) -> Result<Made, WorkError<Uncached>> {
        let session = self.session;
        if let Some((name, _)) = machine::variables(machine::OF_THE_C_LIBRARY).first() {
            return Err(stays(
                "client-code",
                format!("{} changes the code that the compiler runs", name.display()),
            ));
        }
        let mut listed = listing::list(session, work).await?;
        let (mut trials, mut paths) = (Vec::new(), Vec::new());
        for part in &mut listed.parts {
            let tried = try_out(session, part, work.variables).await?;
            part.tool = Some(tried.tool);
            paths.extend(tried.paths);
            trials.push(tried.snapshot);
        }
        let mut earlier = trials.iter().chain([&listed.snapshot]);
        if let Some(reason) = earlier.find_map(InputSnapshot::why_unrepeatable) {
            return Err(WorkError::Own(reason));
        }
        let job = Parts {
            parts: listed.parts,
            variables: variables_for(&trials),
            ..self.job_for(work).await?
        };
        let step = OnFarm::new(session, &self.remote, work, job, paths);
        let mut made = step::obtain_from(session, Some(&step), &step).await?;
        made.snapshot.depend_on_driver(&listed.snapshot);
        trials
            .iter()
            .for_each(|trial| made.snapshot.depend_on(trial));
        for (name, text) in listed.warnings {
            text.write(None, &made.bytes(&name).map_err(CompileError::from)?);
            made.parts.insert(name, text);
        }
        self.remote.usage.borrow_mut().farm_source_hits += u64::from(made.saved.is_some());
        Ok(made)
    }

    /// The job without its parts, its variables and its files.
    async fn job_for(&self, work: &Work<'_>) -> Result<Parts, CompileError> {
        let mut places = step::working_folders()?;
        let base = work.scope.base.as_ref();
        let mut job = Parts {
            folder: bytes_of(&places[0]),
            base: base.map(|base| bytes_of(&base.real)).unwrap_or_default(),
            step: Some(work.key.digest()),
            terminal: Some(machine::terminal()),
            has_terminal: io::stderr().is_terminal(),
            heeds_comments: work.scope.opens_as_source == 0,
            source: work.source.display().to_string(),
            ..Parts::default()
        };
        places.extend(
            base.into_iter()
                .flat_map(|base| base.spellings())
                .map(|path| PathBuf::from(path_of(path))),
        );
        job.places = places.iter().map(bytes_of).collect();
        for (name, contents) in work.inputs {
            job.inputs.insert(
                name.clone(),
                self.remote
                    .store
                    .put_blob(Spool::to_vec(contents)?.into())
                    .await?,
            );
        }
        Ok(job)
    }
}
