//! The driver's plan as a cached step, so that a hit need not run even the driver.
//!
//! The driver probes the machine, so a result is dropped at any change to a file or a variable that it looked at.
//! That costs only a `-###`.

use crate::compile::{Destination, identify};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::session::Session;
use crate::step::{self, Ingredients, Key, MESSAGES, Made, Step};
use crate::{listing, planning};
use bstr::ByteSlice;
use kfarm_compiler::{Base, CommandLine, Plan, Recipe, Unit, Unsupported};
use kfarm_inputs::{InputSnapshot, Observation, Start, Subject, Uncached, machine, path_of};
use kfarm_process::Spool;
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use tokio::sync::OnceCell;

const OUTLINE: &str = "outline";
const IDENTITY: &str = "identity";

/// As much of a plan as a hit needs.
pub(crate) enum Outline {
    /// The command is cached whole, as in [`Recipe::Command`].
    Command(Option<Unsupported>),
    /// The command compiles one source, and does nothing else.
    Source {
        identity: Vec<u8>,
        destination: Destination,
        warnings: Vec<u8>,
    },
    /// Only the plan itself can tell, and it may be at hand anyway.
    NeedsPlan,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// Absent for a command that is cached whole.
    destination: Option<Destination>,
    unsplit: Option<Unsupported>,
    /// The digest of the very command, if it serves no other copy of the base folder.
    only_for: Option<String>,
}

pub(crate) struct Planning<'a> {
    session: &'a Session<'a>,
    command: &'a CommandLine,
    /// The key that every copy of the base folder has.
    key: Key,
    exact: String,
    planned: OnceCell<(Plan, Executor<'a>)>,
}

fn stored(made: &Made) -> Option<Stored> {
    serde_json::from_slice(&made.bytes(OUTLINE).ok()?).ok()
}

/// All that the driver is given, and the settings that decide what becomes of its jobs.
fn request(session: &Session<'_>, command: &CommandLine) -> Vec<OsString> {
    let Session { settings, base, .. } = session;
    let own = (settings.split, settings.repair, settings.reuses_headers);
    let mut words = vec![
        format!("{own:?} {:?}", command.precompiled).into(),
        base.as_ref()
            .map(|base| base.real.clone().into())
            .unwrap_or_default(),
    ];
    words.extend(listing::request(command));
    words
}

impl<'a> Planning<'a> {
    pub fn new(session: &'a Session<'a>, command: &'a CommandLine) -> Self {
        let request = request(session, command);
        let mut list = Ingredients::new();
        for word in &request {
            let mut word = word.as_encoded_bytes().replace("\0", "\0\0");
            for base in session.base.iter().flat_map(Base::spellings) {
                word = word.replace(base, "\0base");
            }
            list.add("word", path_of(&word));
        }
        list.add_variables(machine::OF_THE_C_LIBRARY);
        let mut key = Key::new("plan", list.identity());
        key.flaw = listing::must_run_driver(command);
        Self {
            session,
            command,
            key,
            exact: Digest::of(format!("{request:?}").as_bytes()).to_string(),
            planned: OnceCell::new(),
        }
    }

    pub async fn outline(&self) -> Result<Outline, CompileError> {
        let made = step::obtain(self.session, self).await?;
        let Some(stored) = stored(&made).filter(|_| !self.planned.initialized()) else {
            return Ok(Outline::NeedsPlan);
        };

        Ok(match stored.destination {
            Some(destination) => Outline::Source {
                identity: made.bytes(IDENTITY)?,
                destination,
                warnings: made.bytes(MESSAGES)?,
            },
            None => Outline::Command(stored.unsplit),
        })
    }

    /// The whole plan, and the executor for its units.
    pub async fn plan(&self) -> Result<&(Plan, Executor<'a>), CompileError> {
        let ask = async || Ok(self.ask_driver().await?.0);
        self.planned.get_or_try_init(ask).await
    }

    async fn ask_driver(&self) -> Result<((Plan, Executor<'a>), InputSnapshot), CompileError> {
        let (plan, seen) = planning::for_build(self.session, self.command).await?;
        let executor = Executor::for_units(self.session, plan.units())?;
        Ok(((plan, executor), seen))
    }

    /// Returns `None` unless the files that the identity covers are known, and are as they were at the start.
    async fn describe(
        &self,
        plan: &Plan,
        executor: &Executor<'_>,
        unit: &Unit,
        start: Start,
        observation: &Observation,
    ) -> Option<(Stored, Vec<u8>)> {
        let identity = identify(executor, unit, unit.lists_system_headers())
            .await
            .or_log("cannot identify the compile")?;
        let mut files = executor.tool_files()?;
        files.extend(
            unit.devices
                .iter()
                .flat_map(|device| device.files())
                .map(|(_, path)| path),
        );
        for path in &files {
            if path.metadata().is_ok_and(|file| !start.is_after(&file)) {
                return None;
            }
            observation.add_code(path);
        }
        // Where the base folder is still to be seen, as in a macro, another copy needs another answer.
        let names_base = self.session.base.as_ref().is_some_and(|base| {
            let outputs = &unit.outputs;
            let mut paths = files
                .iter()
                .chain([&outputs.object])
                .chain(&outputs.split_debug);
            base.is_named_in(&identity)
                || base.is_named_in(&plan.diagnostics)
                || paths.any(|path| base.is_named_in(path.as_os_str().as_encoded_bytes()))
                || outputs
                    .depfile
                    .as_ref()
                    .is_some_and(|depfile| depfile.names(base))
        });
        let stored = Stored {
            destination: Some(Destination::of(unit)),
            unsplit: None,
            only_for: names_base.then(|| self.exact.clone()),
        };
        Some((stored, identity))
    }
}

impl Step for Planning<'_> {
    type Error = CompileError;
    const IS_WORK: bool = false;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, CompileError> {
        let start = Start::now(".".as_ref());
        let observation = self.session.observe(Subject::Driver, 0)?;
        let ((plan, executor), seen) = self.ask_driver().await?;
        let described = match (&plan.recipe, plan.units(), &observation) {
            (Some(Recipe::Command(unsplit)), ..) => {
                let stored = Stored {
                    unsplit: unsplit.clone(),
                    ..Stored::default()
                };
                Some((stored, Vec::new()))
            }
            (_, [unit], Some(observation)) if plan.link().is_none() && !plan.saves_temps => {
                self.describe(&plan, &executor, unit, start, observation)
                    .await
            }
            _ => None,
        };
        let mut made = Made::default();
        if let Some((stored, identity)) = described
            && let Ok(outline) = serde_json::to_vec(&stored)
        {
            made.snapshot = self.session.observed(observation.as_ref()).await.snapshot;
            made.snapshot.depend_on(&seen);
            made.is_private = kfarm_inputs::names_private_folder(&identity);
            made = made
                .with(OUTLINE, Spool::of(outline))
                .with(IDENTITY, Spool::of(identity))
                .with(MESSAGES, Spool::of(plan.diagnostics.clone()));
        } else {
            made.snapshot
                .spoil(Uncached::new("plan", "a hit would need all of the plan"));
            made.was_cut_short = true;
        }
        _ = self.planned.set((plan, executor));
        Ok(made)
    }

    fn accepts(&self, hit: &Made) -> bool {
        stored(hit).is_some_and(|stored| {
            let mut outputs = stored.destination.iter().flat_map(Destination::paths);
            stored
                .only_for
                .as_ref()
                .is_none_or(|exact| *exact == self.exact)
                && (!hit.is_shared || outputs.all(|path| self.session.may_write(path)))
        })
    }
}
