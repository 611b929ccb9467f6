//! One of nvcc's steps after the preprocessor, as a cached step.

use crate::error::WorkError;
use crate::executor::{Farm, Work};
use crate::outputs;
use crate::step::{Ingredients, Key, MESSAGES, Made, STANDARD_OUTPUT, Step};
use crate::whole_command::command::Whole;
use kfarm_compiler::nvcc::{self, Plan};
use kfarm_inputs::{Observation, SCRATCH_STAND_IN, Scope, Subject, Uncached, machine};
use kfarm_process::{Limits, Runner, Spool, Streams};
use kfarm_watch::{Method, Stops};
use std::io;
use std::path::Path;

/// The step's own fault says why nvcc itself must run.
pub(super) type Error = WorkError<Uncached>;

/// What all steps of one command share.
#[derive(Clone, Copy)]
pub(super) struct Compile<'a> {
    pub whole: &'a Whole<'a>,
    pub plan: &'a Plan,
    pub farm: Option<&'a Farm<'a>>,
    pub source: &'a Path,
}

pub(super) struct Cached<'a> {
    compile: Compile<'a>,
    step: &'a nvcc::Step,
    inputs: Vec<(String, Spool)>,
    key: Key,
}

pub(crate) const STEP_FAILED: &str = "step-failed";

pub(super) fn failed(what: impl std::fmt::Display) -> Error {
    WorkError::Own(Uncached::new(STEP_FAILED, what))
}

/// As `cicc for compute_80`.
pub(super) fn title_of(step: &nvcc::Step) -> String {
    step.architecture()
        .map_or(step.kind.to_owned(), |architecture| {
            format!("{} for {}", step.kind, architecture.display())
        })
}

impl<'a> Cached<'a> {
    pub fn new(
        compile: Compile<'a>,
        step: &'a nvcc::Step,
        inputs: Vec<(String, Spool)>,
    ) -> io::Result<Self> {
        let Compile {
            whole,
            plan,
            source,
            ..
        } = compile;
        let object = whole.key.object.as_deref().unwrap_or(source);
        let mut list = Ingredients::new();
        list.add("program", &step.command.program);
        list.add_words(&step.command.args);
        list.add_settings(&plan.variables);
        list.add_variables(machine::OF_THE_C_LIBRARY);
        for (name, contents) in &inputs {
            list.add_contents(name, &contents.digest()?);
        }
        if whole.steps_name_folder {
            crate::step::working_folders()?
                .iter()
                .for_each(|folder| list.add("working folder", folder));
        }
        // A module that exports nothing gets a random id, which no other object of a program may have.
        if step.command.has("--gen_module_id_file") {
            list.add("object", object);
        }
        let key = Key {
            subject: Some(object.join(title_of(step))),
            ..Key::new(step.kind, list.identity())
        };
        Ok(Self {
            compile,
            step,
            inputs,
            key,
        })
    }

    async fn run_here(&self, scope: Scope) -> Result<Made, Error> {
        let session = self.compile.whole.session;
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
        let mut command = self.step.command.command();
        command
            .envs(&self.compile.plan.variables)
            .env("TMPDIR", SCRATCH_STAND_IN);
        let runner = Runner::new(Limits::NONE)
            .in_slot(&session.slots)
            .watched_by(Some(observation.watch()));
        let finished = runner
            .run(&title_of(self.step), &mut command, Streams::Muted)
            .await
            .map_err(failed)?;
        if !finished.status.success() {
            return Err(failed(format!(
                "{} has failed ({})",
                title_of(self.step),
                finished.status
            )));
        }
        let mut made = Made::from(session.observed(Some(&observation)).await);
        if !finished.stderr.is_empty() {
            made.snapshot.pin_terminal();
        }
        for file in &self.step.outputs {
            made = made.with(
                &file.name,
                Spool::of_file(&folder.path().join(&file.name)).ok(),
            );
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
        let Compile {
            whole,
            plan,
            farm,
            source,
        } = self.compile;
        let scope = whole.session.scope(Subject::Command, None);
        let work = Work {
            key: &self.key,
            source,
            commands: vec![&self.step.command],
            variables: &plan.variables,
            inputs: &self.inputs,
            scope: &scope,
        };
        // Packing the images takes less than sending them.
        if let Some(farm) = farm.filter(|_| self.step.kind != "fatbinary")
            && let Some(made) = farm.run(&work).await?
        {
            return Ok(made);
        }
        self.run_here(scope).await
    }
}
