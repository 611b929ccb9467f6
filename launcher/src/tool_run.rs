//! One run of a compiler's tool on temporary files, as a cached step, here or on a farm.

use crate::error::WorkError;
use crate::executor::{Farm, Work};
use crate::outputs;
use crate::session::Session;
use crate::step::{Ingredients, Key, MESSAGES, Made, STANDARD_OUTPUT, Step};
use kfarm_inputs::{Observation, SCRATCH_STAND_IN, Scope, Subject, Uncached, machine};
use kfarm_process::{Invocation, Limits, Runner, Spool, Streams};
use kfarm_watch::{Method, Stops};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// The step's own fault says why the stock compiler must run.
pub(crate) type Error = WorkError<Uncached>;

pub(crate) const STEP_FAILED: &str = "step-failed";

pub(crate) fn failed(what: impl std::fmt::Display) -> Error {
    WorkError::Own(Uncached::new(STEP_FAILED, what))
}

pub(crate) struct Tool<'a> {
    pub session: &'a Session<'a>,
    pub farm: Option<&'a Farm<'a>>,
    pub source: &'a Path,
    /// As `cicc for compute_80`.
    pub title: String,
    /// It calls its temporary folder `SCRATCH_STAND_IN`.
    pub command: &'a Invocation,
    pub variables: &'a BTreeMap<String, String>,
    /// The files in that folder, by name.
    pub inputs: Vec<(String, Spool)>,
    pub outputs: Vec<String>,
}

struct Cached<'a> {
    tool: Tool<'a>,
    key: Key,
}

impl Tool<'_> {
    /// What any run's key starts from.
    pub fn ingredients(&self) -> io::Result<Ingredients> {
        let mut list = Ingredients::new();
        list.add("program", &self.command.program);
        list.add_words(&self.command.args);
        list.add_settings(self.variables);
        list.add_variables(machine::OF_THE_C_LIBRARY);
        for (name, contents) in &self.inputs {
            list.add_contents(name, &contents.digest()?);
        }
        Ok(list)
    }

    /// The result has each output as a part. The run's cost is remembered as one of `object`'s.
    pub async fn obtain(
        self,
        kind: &'static str,
        list: Ingredients,
        object: &Path,
    ) -> Result<Made, Error> {
        let key = Key {
            subject: Some(object.join(&self.title)),
            ..Key::new(kind, list.identity())
        };
        let session = self.session;
        let made = crate::step::obtain(session, &Cached { tool: self, key }).await?;
        // A later hit of the whole command spares this time too.
        made.saved.into_iter().for_each(kfarm_telemetry::meter::add);
        Ok(made)
    }

    async fn run_here(&self, scope: Scope) -> Result<Made, Error> {
        let session = self.session;
        let folder = session.folder()?;
        for (name, contents) in &self.inputs {
            outputs::write(&folder.path().join(name), contents).map_err(failed)?;
        }
        let scope = Scope {
            scratch: Some(folder.path().into()),
            hides_scratch: true,
            ..scope
        };
        let observation = Observation::new(Stops::Filtered(Method::Ptrace), scope);
        let mut command = self.command.command();
        command.envs(self.variables).env("TMPDIR", SCRATCH_STAND_IN);
        let runner = Runner::new(Limits::NONE)
            .in_slot(&session.slots)
            .watched_by(Some(observation.watch()));
        let finished = runner
            .run(&self.title, &mut command, Streams::Muted)
            .await
            .map_err(failed)?;
        if !finished.status.success() {
            let said = finished.stderr.to_vec().unwrap_or_default();
            let complaint = kfarm_compiler::complaint::first(&String::from_utf8_lossy(&said));
            return Err(failed(format!(
                "{} has failed ({}): {complaint}",
                self.title, finished.status
            )));
        }
        let mut made = Made::from(session.observed(Some(&observation)).await);
        if !finished.stderr.is_empty() {
            made.snapshot.pin_terminal();
        }
        for name in &self.outputs {
            made = made.with(name, Spool::of_file(&folder.path().join(name)).ok());
        }
        Ok(made
            .with(STANDARD_OUTPUT, finished.stdout)
            .with(MESSAGES, finished.stderr))
    }
}

impl Step for Cached<'_> {
    type Error = Error;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, Error> {
        let tool = &self.tool;
        let scope = tool.session.scope(Subject::Command, None);
        let work = Work {
            key: &self.key,
            source: tool.source,
            commands: vec![tool.command],
            variables: tool.variables,
            inputs: &tool.inputs,
            scope: &scope,
        };
        if let Some(farm) = tool.farm
            && let Some(made) = farm.run(&work).await?
        {
            return Ok(made);
        }
        tool.run_here(scope).await
    }
}
