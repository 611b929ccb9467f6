//! Works through a batch's open tasks, with enough launchers to keep the farm or this machine busy.

use crate::folder::{Run, State};
use crate::generated::Rules;
use crate::journal::{Ending, Writer};
use crate::step::Steps;
use crate::{Batch, Error};
use fs_err::File;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kfarm_launcher::trace::WholeBuild;
use kfarm_proto::FarmStatus;
use kfarm_settings::{PATIENCE, Settings};
use kfarm_telemetry::OrLog;
use kfarm_transport::Fault;
use std::cell::{Cell, RefCell};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Waiting is better than compiling on a login node, but a farm that stays away must not fail a
/// build.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);

const MAX_LAUNCHERS: usize = 256;
const LOOK_EVERY: Duration = Duration::from_millis(200);
const ASK_EVERY: Duration = Duration::from_secs(2);

struct Runner<'a> {
    batch: &'a Batch,
    settings: &'a Settings,
    run: RefCell<Run>,
    trace: Option<&'a WholeBuild<'a>>,
    farm_slots: Cell<usize>,
    /// Whether the farm is worth waiting for: it answered at the start, or served the last task
    /// that needed it.
    trusts_farm: Cell<bool>,
}

impl Runner<'_> {
    fn patience(&self) -> Duration {
        match self.settings.layers.get(&PATIENCE) {
            _ if !self.trusts_farm.get() => Duration::ZERO,
            Some(_) => self.settings.patience,
            None => DEFAULT_PATIENCE,
        }
    }

    async fn farm_status(&self, url: &str) -> Result<FarmStatus, Fault> {
        let connection = self.settings.connect(url, false, ASK_EVERY).await?;
        connection.status().await
    }

    /// Learns how many slots the farm has, and what the batch is waiting for. Returns whether the
    /// farm answered.
    async fn ask_farm(&self) -> bool {
        let Some(url) = &self.settings.url else {
            return false;
        };
        let status = match tokio::time::timeout(2 * ASK_EVERY, self.farm_status(url)).await {
            Ok(answer) => answer.or_log("the farm gave no status"),
            Err(_) => {
                tracing::debug!("the farm gave no status in time");
                None
            }
        };
        let offers = status
            .iter()
            .flat_map(|status| &status.agents)
            .filter_map(|agent| agent.offer.as_ref());
        self.farm_slots
            .set(offers.map(|offer| offer.slots as usize).sum());

        let patience = humantime::format_duration(self.patience());
        self.run.borrow_mut().waiting = match &status {
            _ if self.patience().is_zero() => None,
            None => Some(format!("waiting up to {patience} for the farm to answer")),
            Some(status) if status.agents.is_empty() && status.lacks_agent => {
                Some(format!("waiting up to {patience} for an agent"))
            }
            Some(_) => None,
        };
        status.is_some()
    }

    /// How many launchers run at once: twice the farm's slots, so that its queue is never empty
    /// while there is work.
    fn width(&self) -> usize {
        let slots = self.settings.slots.get() + 1 + 2 * self.farm_slots.get();
        self.batch.request.jobs.unwrap_or(slots.min(MAX_LAUNCHERS))
    }

    async fn work(&self) -> Result<State, Error> {
        let (batch, latest) = (self.batch, self.batch.latest());
        let home = batch.request.database.with_file_name("");
        let variables = self
            .trace
            .iter()
            .flat_map(|trace| trace.variables())
            .collect();
        let steps = Steps {
            settings: self.settings,
            kfarm: std::env::current_exe()?,
            home,
            rules: Rules::default(),
            variables,
        };
        let is_open: Vec<bool> = latest
            .iter()
            .map(|last| last.is_none_or(|(_, ending)| ending.is_open()))
            .collect();
        let mut open = batch
            .tasks()?
            .enumerate()
            .filter(|(number, _)| is_open.get(*number) == Some(&true));
        let mut journal = Writer::open(batch)?;
        let mut running = FuturesUnordered::new();
        let mut done = is_open.iter().filter(|is_open| !**is_open).count();
        loop {
            if let Some(trace) = self.trace {
                trace.set_progress(done, latest.len());
            }
            while running.len() < self.width()
                && let Some((number, task)) = open.next()
            {
                running.push(steps.run(number, task?, self.patience()));
            }
            // Tasks that end at once, such as bad entries, must not keep a cancellation waiting.
            tokio::task::coop::consume_budget().await;
            match tokio::time::timeout(LOOK_EVERY, running.next()).await {
                Ok(Some((outcome, was_served))) => {
                    self.trusts_farm
                        .set(was_served.unwrap_or(self.trusts_farm.get()));
                    done += 1;
                    journal.add(&outcome)?;
                }
                Ok(None) => return Ok(State::Finished),
                Err(_) => {}
            }
        }
    }

    async fn until_ended(&self) -> Result<State, Error> {
        self.trusts_farm
            .set(self.ask_farm().await || !self.settings.patience.is_zero());
        let cancelled = async {
            while !self.batch.is_cancelled() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let upkeep = async {
            loop {
                tokio::time::sleep(ASK_EVERY).await;
                self.ask_farm().await;
                if let Err(error) = self.batch.announce(&mut self.run.borrow_mut()) {
                    return error;
                }
            }
        };
        tokio::select! {
            ended = self.work() => ended,
            () = cancelled => Ok(State::Cancelled),
            error = upkeep => Err(error),
        }
    }
}

/// Claims the batch at once. The future runs the tasks that have not ended well. If it is dropped,
/// the launchers are stopped, and the batch counts as interrupted.
pub fn run<'a>(
    batch: &'a Batch,
    settings: &'a Settings,
    is_detached: bool,
) -> Result<impl Future<Output = Result<(), Error>>, Error> {
    let (lock, run) = batch.claim()?;
    // A detached batch outlives any `kfarm run` that started it.
    let is_nested = WholeBuild::is_running() && !is_detached;
    let trace = if is_nested {
        None
    } else {
        WholeBuild::begin(settings, &format!("batch {}", batch.id), Some(&batch.id))
            .or_log("cannot trace the batch")
    };
    Ok(async move {
        let runner = Runner {
            batch,
            settings,
            run: run.into(),
            trace: trace.as_ref(),
            farm_slots: 0.into(),
            trusts_farm: false.into(),
        };
        let judged = async {
            let ended = runner.until_ended().await;
            let is_whole = batch
                .latest()
                .iter()
                .all(|last| last.is_some_and(|(_, ending)| ending != Ending::Failed));
            if is_whole {
                return (ended, None);
            }
            if matches!(ended, Ok(State::Cancelled | State::Interrupted)) {
                return (ended, Some(kfarm_telemetry::names::CANCELLED.to_owned()));
            }
            (
                ended,
                Some("some files failed, or were not reached".to_owned()),
            )
        };
        let ended = match &trace {
            Some(trace) => trace.around(judged).await,
            None => judged.await.0,
        };
        let state = *ended.as_ref().unwrap_or(&State::Interrupted);
        batch.announce(&mut Run {
            state,
            waiting: None,
            ..runner.run.into_inner()
        })?;
        drop(lock);
        ended.map(drop)
    })
}

/// Has another process run the batch, in a session of its own. Returns once that has claimed it.
pub fn detach(batch: &Batch, settings: &Settings) -> Result<(), Error> {
    batch.ensure_idle()?;
    let log = batch.folder.join("runner.log");
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["batch", "resume", &batch.id])
        .envs(settings.layers.for_children());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&log)?.into_file());
    let mut child = command.spawn()?;
    loop {
        let has_ended = !matches!(child.try_wait(), Ok(None));
        if batch.run().pid == child.id() {
            return Ok(());
        } else if has_ended {
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            return Err(Error::refused(
                format!("the batch did not start: {}", said.trim()),
                "try it without --detach",
            ));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
