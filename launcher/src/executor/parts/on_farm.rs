//! Some parts as a step whose store is a farm's manifest, and which runs on an agent.

use super::listing::stays;
use super::work::Work;
use crate::error::{CompileError, WorkError};
use crate::executor::patience::NO_AGENT;
use crate::executor::remote::{Ending, Remote};
use crate::executor::sent_files::upload;
use crate::session::Session;
use crate::step::{self, Key, Made, ResultStore, Step, StoreKind};
use kfarm_cache::Store;
use kfarm_compiler::{families, parts};
use kfarm_inputs::{Guess, InputSnapshot, Listing, Uncached, contents_of, path_of};
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, Digest, FailureKind, KnownFrontends, Parts, PartsResult, StepResult, Task, Toolchain,
};
use kfarm_telemetry::meter;
use kfarm_transport::{Connection, Fault};
use prost::Message;
use prost::bytes::Bytes;
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracing::debug;

/// Each try brings at least one header that only a macro names, with all that it includes.
const MOST_TRIES: u32 = 8;
/// The weight of work that has never run.
const USUAL_MILLIS: u64 = 2000;

type Error = WorkError<Uncached>;

pub(super) struct OnFarm<'a> {
    session: &'a Session<'a>,
    remote: &'a Remote<'a>,
    work: &'a Work<'a>,
    key: Key,
    /// It has no files yet.
    job: Parts,
    /// What the parts used in their trials.
    paths: Vec<PathBuf>,
    known: RefCell<Option<Result<KnownFrontends, Error>>>,
    /// The folders of the client for which the latest result was made.
    places: RefCell<Vec<Bytes>>,
}

fn action_of(job: Parts) -> Action {
    Action::new(Toolchain::default(), Kind::Parts(job))
}

async fn download(connection: &Connection, blob: Option<&Digest>) -> Result<Bytes, Fault> {
    let store = Store::local(None);
    connection
        .pull(&store, Vec::from_iter(blob.cloned()))
        .await?;
    Ok(store.blob(blob).await?)
}

impl<'a> OnFarm<'a> {
    pub fn new(
        session: &'a Session<'a>,
        remote: &'a Remote<'a>,
        work: &'a Work<'a>,
        job: Parts,
        paths: Vec<PathBuf>,
    ) -> Self {
        Self {
            session,
            remote,
            work,
            key: Key::new("parts", Vec::new()),
            job,
            paths,
            known: RefCell::default(),
            places: RefCell::default(),
        }
    }

    async fn ask<T>(
        &self,
        call: impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let failure = match self.remote.ask(call).await {
            Ok(Ok(answer)) => return Ok(answer),
            Err(Ending::Lost(reason)) if self.session.settings.strict => {
                return Err(CompileError::FarmLost(reason).into());
            }
            Err(Ending::Lost(reason)) => return Err(stays(reason.code, reason.message)),
            Ok(Err(failure)) | Err(Ending::Failed(failure)) => failure,
        };
        let code = match failure.kind() {
            FailureKind::NoAgent => NO_AGENT,
            FailureKind::Invalid | FailureKind::OverLimit => "farm-refused",
            _ => "farm-failed",
        };
        Err(stays(code, failure.message))
    }

    async fn result_named(&self, name: Option<&Digest>) -> Result<PartsResult, Error> {
        let bytes = self
            .ask(async |connection| download(connection, name).await)
            .await?;
        let result = PartsResult::decode(bytes).map_err(|error| stays("farm-failed", error))?;
        self.places.replace(result.places.clone());
        Ok(result)
    }

    fn first_guess(&self) -> Result<Guess, CompileError> {
        let programs = Vec::from_iter(self.job.parts.iter().map(|part| path_of(&part.program)));
        let mut guess = Guess::default();
        guess.is_of_fortran = programs
            .iter()
            .any(|program| parts::compiles_fortran(program));
        guess.add(Path::new("."));
        let places = self.job.places.iter().map(|place| path_of(place));
        places
            .chain(programs.iter().copied())
            .for_each(|path| guess.add_way(path));
        for path in &self.paths {
            guess.add(path);
            guess.add(path.parent().filter(|_| path.is_file()).unwrap_or(path));
        }
        for part in &self.job.parts {
            let words = Vec::from_iter(part.words.iter().skip(1).map(|word| path_of(word)));
            for path in words
                .iter()
                .flat_map(|word| parts::paths_in(word.as_os_str()))
            {
                guess.add_way(&path);
                if path.exists() && !self.session.may_write(&path) {
                    guess.add(&path);
                }
            }
            for folder in part
                .variables
                .values()
                .map(|value| path_of(value))
                .filter(|value| value.is_absolute() && value.is_dir())
            {
                guess.add(folder);
            }
            if families::plain_name(path_of(&part.program)) == parts::BUNDLER {
                guess.add(&path_of(&part.program).with_file_name(parts::BUNDLERS_HELPER));
            }
            let forced = words
                .windows(2)
                .filter(|pair| parts::names_a_header(pair[0].as_os_str()))
                .map(|pair| pair[1]);
            let unnamed = families::of(path_of(&part.program))
                .unnamed_inputs
                .split_whitespace()
                .map(Path::new);
            forced
                .chain(unnamed)
                .for_each(|name| guess.add_name(name.as_os_str().as_encoded_bytes()));
        }
        for (_, text) in self.work.inputs {
            guess.add_text(&text.to_vec()?);
        }
        Ok(guess)
    }

    fn listing_of(&self, guess: &Guess) -> Result<Listing, Error> {
        if let Some(header) = &guess.precompiled {
            return Err(stays(
                "client-code",
                format!("{} is an image of the compiler's memory", header.display()),
            ));
        }
        let listing = guess.listing(path_of(&self.job.folder));
        contents_of(&listing.tree).map_err(|failure| stays("farm-refused", failure.message))?;
        Ok(listing)
    }

    async fn try_with(&self, listing: &Listing) -> Result<PartsResult, Error> {
        let expected = meter::expected();
        let task = Task {
            action: Some(action_of(Parts {
                files: Some(Digest::of(&listing.tree.encode_to_vec())),
                ..self.job.clone()
            })),
            weight: if expected.millis > 0 {
                expected.millis
            } else {
                USUAL_MILLIS
            },
            memory: expected.memory,
            afresh: false,
        };
        let outcome = self
            .ask(async |connection| {
                connection
                    .push(
                        &self.remote.store,
                        self.job.inputs.values().cloned().collect(),
                    )
                    .await?;
                let count = upload(listing, connection).await?;
                self.remote.usage.borrow_mut().farm_files_sent += count;
                self.remote.try_execute(connection, &task).await
            })
            .await?;
        let output = self
            .remote
            .store
            .blob(outcome.result.unwrap_or_default().output.as_ref())
            .await?;
        PartsResult::decode(output).map_err(|error| stays("farm-failed", error))
    }

    /// An agent is trusted with the contents of outputs, and with nothing else.
    fn stray_output<'m>(&self, made: &'m Made) -> Option<&'m Path> {
        made.paths()
            .into_iter()
            .find(|path| !self.session.may_write(path))
    }
}

impl ResultStore for OnFarm<'_> {
    const KIND: StoreKind = StoreKind::OfAgents;

    /// The coordinator makes the key of the action.
    async fn list(&self, _: &Digest) -> Vec<Digest> {
        let known = self
            .ask(async |connection| {
                Ok(connection
                    .farm()
                    .find_frontends(action_of(self.job.clone()))
                    .await?
                    .into_inner())
            })
            .await;
        let results = known
            .iter()
            .flat_map(|known| known.results.clone())
            .collect();
        self.known.replace(Some(known));
        results
    }

    async fn result(&self, name: &Digest) -> Option<StepResult> {
        self.result_named(Some(name)).await.ok()?.result
    }

    async fn get(&self, blob: &Digest) -> Option<Bytes> {
        self.ask(async |connection| download(connection, Some(blob)).await)
            .await
            .ok()
    }
}

impl Step for OnFarm<'_> {
    type Error = Error;

    fn key(&self) -> &Key {
        &self.key
    }

    fn accepts(&self, hit: &Made) -> bool {
        let places = self.places.borrow();
        self.stray_output(hit).is_none()
            && (*places == self.job.places || step::serves_elsewhere(hit, &places))
    }

    async fn run(&self, _: bool) -> Result<Made, Error> {
        let known = self.known.take().transpose()?.unwrap_or_default();
        let expects_agents = known.has_no_agent && !self.session.settings.patience.is_zero();
        if !known.mismatch.is_empty() && !expects_agents {
            return Err(stays(NO_AGENT, known.mismatch));
        }
        let mut guess = self.first_guess()?;
        let mut listing = self.listing_of(&guess)?;
        for _ in 0..MOST_TRIES {
            let ended = self.try_with(&listing).await?;
            let mut result = ended.result.unwrap_or_default();
            let seen = InputSnapshot::from(result.facts.take().unwrap_or_default());
            let stamped = seen.stamped(self.session.cache.as_ref()).await;
            if let Err(change) = &stamped {
                debug!("the agent saw other files: {change}");
                let wanted = ended
                    .missed
                    .iter()
                    .map(|path| path_of(path))
                    .chain(seen.files());
                wanted.for_each(|path| guess.add_wanted(path));
                let last = std::mem::replace(&mut listing, self.listing_of(&guess)?);
                if last.tree == listing.tree {
                    return Err(stays("other-files", format!("for an agent, {change}")));
                }
                self.remote.usage.borrow_mut().farm_retries += 1;
                continue;
            }
            if ended.has_failed {
                return Err(stays(
                    Uncached::FAILED,
                    "the compile has failed on an agent",
                ));
            }
            if let Some(reason) = seen.why_unrepeatable() {
                return Err(WorkError::Own(reason));
            }
            let made = step::to_made(self, &result)
                .await
                .ok_or_else(|| stays("farm-failed", "the farm has lost an output"))?;
            if let Some(path) = self.stray_output(&made) {
                return Err(stays(
                    "side-effect",
                    format!("no flag that kfarm knows asks for {}", path.display()),
                ));
            }
            meter::add(Duration::from_millis(result.millis));
            return Ok(Made {
                snapshot: stamped.unwrap_or(seen),
                saved: None,
                ..made
            });
        }
        Err(stays("other-files", "macros name too many of the headers"))
    }
}
