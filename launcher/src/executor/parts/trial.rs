//! A part's run on next to no source, as a cached step. It says which program and libraries an agent must have, and what the
//! part looks at whatever the source.

use super::listing::stays;
use super::work::Work;
use crate::error::WorkError;
use crate::session::Session;
use crate::step::{self, Ingredients, Key, Made, Step};
use kfarm_compiler::parts::{TRIAL_TEXT, trial_words};
use kfarm_inputs::{
    Cause, InputSnapshot, SCRATCH_STAND_IN, Scope, Subject, Uncached, bytes_of, machine, path_of,
};
use kfarm_process::{Invocation, Limits, Runner, Spool, Streams};
use kfarm_proto::{Part, Tool};
use prost::Message;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use tokio::process::Command;

const TOOL: &str = "tool";
const PATHS: &str = "paths";
const SOURCE: &str = "trial";
/// This repeats the driver's words, and would give each source a trial of its own.
const OF_THE_SOURCE: &str = "COLLECT_GCC_OPTIONS";

pub(super) struct Tried {
    pub tool: Tool,
    /// Those that the part has used or missed.
    pub paths: Vec<PathBuf>,
    pub snapshot: InputSnapshot,
}

struct Trial<'a> {
    session: &'a Session<'a>,
    key: Key,
    part: &'a Part,
    /// The name that finds the program as its driver did.
    name: &'a Path,
    words: Vec<OsString>,
    variables: &'a BTreeMap<String, String>,
}

/// `variables` are those of the `Work`.
pub(super) async fn try_out(
    session: &Session<'_>,
    part: &Part,
    variables: &BTreeMap<String, String>,
) -> Result<Tried, WorkError<Uncached>> {
    let program = path_of(&part.program);
    let given = Vec::from_iter(part.words.iter().map(|word| path_of(word).into()));
    let words = trial_words(program, &given, &format!("{SCRATCH_STAND_IN}/{SOURCE}"));
    // What a driver has started, its own snapshot leads to. Only nvcc leaves the search to a shell.
    let name = if kfarm_compiler::families::of(program).starts_shells {
        Path::new(&given[0])
    } else {
        program
    };
    let mut list = Ingredients::new();
    list.add("program", program);
    list.add("name", name);
    list.add_words(&words);
    list.add_settings(variables);
    for (name, value) in part
        .variables
        .iter()
        .filter(|(name, _)| *name != OF_THE_SOURCE)
    {
        list.add(name, path_of(value));
    }
    list.add_variables(machine::OF_THE_C_LIBRARY);
    let trial = Trial {
        session,
        key: Key::new("trial", list.identity()),
        part,
        name,
        words,
        variables,
    };
    let made = step::obtain(session, &trial).await?;
    let bytes = |name| {
        made.bytes(name)
            .map_err(|error| stays("environment", error))
    };
    Ok(Tried {
        tool: Tool::decode(&bytes(TOOL)?[..]).map_err(|error| stays("environment", error))?,
        paths: bytes(PATHS)?
            .split(|&byte| byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| path_of(path).into())
            .collect(),
        snapshot: made.snapshot,
    })
}

impl Trial<'_> {
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.variables).envs(
            self.part
                .variables
                .iter()
                .map(|(name, value)| (name, path_of(value))),
        );
        command
    }
}

impl Step for Trial<'_> {
    type Error = WorkError<Uncached>;
    const IS_WORK: bool = false;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, Self::Error> {
        let session = self.session;
        let part = kfarm_agent::Part::identify(
            self.command(path_of(&self.part.program)),
            session.cache.as_ref(),
        )
        .await;
        let part = part.map_err(|failure| stays("unknown-program", failure.message))?;
        let folder = session.folder()?;
        let observation = session
            .observe_in(folder.path(), &Scope::new(Subject::Command, None))
            .map_err(WorkError::Own)?;
        let runner = Runner::new(Limits::NONE)
            .with_temporary_folder(folder.path())
            .watched_by(Some(observation.watch()));
        fs_err::write(folder.path().join(SOURCE), TRIAL_TEXT)
            .map_err(|error| stays("environment", error))?;
        let words = Work::in_folder(
            &Invocation {
                program: self.name.into(),
                args: self.words.clone(),
            },
            folder.path(),
        )
        .args;
        runner
            .run(
                "a trial",
                self.command(self.name).args(words),
                Streams::Captured,
            )
            .await?;
        part.stamps
            .iter()
            .for_each(|(path, _)| observation.add_code(path));
        let paths = Vec::from_iter(
            [observation.found(), observation.missed()]
                .concat()
                .iter()
                .map(bytes_of),
        )
        .join(&0);
        let mut snapshot = session.observed(Some(&observation)).await.snapshot;
        if !part.tool.files.values().all(|file| snapshot.has_read(file)) {
            snapshot.spoil(Cause::Changed.because("the compiler changed during its trial"));
        }
        // The paths may come from the user's variables.
        let made = Made {
            snapshot,
            is_private: true,
            ..Made::default()
        };
        Ok(made
            .with(TOOL, Spool::of(part.tool.encode_to_vec()))
            .with(PATHS, Spool::of(paths)))
    }
}
