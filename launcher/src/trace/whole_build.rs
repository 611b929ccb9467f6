//! Makes one trace of all the launchers that a command starts.
//!
//! The launchers add their spans to the build's file and wait for nobody. This process passes the
//! spans on as they come.

use super::progress;
use super::publish::{BUILD_LOG, PATIENCE};
use kfarm_process::ScratchFolder;
use kfarm_proto::{Span, StatusRequest, TraceRecord};
use kfarm_settings::{Settings, user_name};
use kfarm_telemetry::names::*;
use kfarm_telemetry::{
    Build, Context, Exporter, History, Log, OrLog, Progress, TRACEPARENT, new_id, now,
};
use kfarm_transport::{Connection, Fault};
use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io;
use std::time::Duration;
use tokio::sync::watch;

const PASS_ON_EVERY: Duration = Duration::from_millis(500);
const SPANS_AT_ONCE: usize = 2000;
/// How long a collector or a farm that has answered before may take over the last spans.
const LAST_SPANS: Duration = Duration::from_secs(5);

pub struct WholeBuild<'a> {
    settings: &'a Settings,
    log: Log,
    root: RefCell<Span>,
    /// The root span as it was last written to the file.
    written: RefCell<Span>,
    is_sampled: bool,
    /// The folder of the file, where no history is kept.
    _scratch: Option<ScratchFolder>,
}

fn start_log(history: History, root: &Span) -> Option<Log> {
    let log = history.log(&root.id)?;
    log.append(std::slice::from_ref(root))
        .or_log("cannot start the build's file")?;
    Some(log)
}

impl<'a> WholeBuild<'a> {
    /// Whether this process is part of a build already.
    pub fn is_running() -> bool {
        std::env::var_os(BUILD_LOG).is_some()
    }

    pub fn begin(settings: &'a Settings, title: &str, batch: Option<&str>) -> io::Result<Self> {
        let parent = Context::inherited();
        let mut root = Span {
            trace: new_id() + &new_id(),
            id: new_id(),
            name: BUILD.to_owned(),
            service: "kfarm".to_owned(),
            start: now(),
            ..Span::default()
        };
        if let Some(parent) = &parent {
            root.trace.clone_from(&parent.trace);
            root.parent.clone_from(&parent.span);
        }
        root.set(TITLE, title).set(USER, user_name());
        root.set(FOLDER, std::env::current_dir()?.display());
        if let Some(id) = batch {
            root.set(BATCH, id);
        }

        let mut scratch = None;
        let mut log = settings
            .history()
            .and_then(|history| start_log(history, &root));
        if log.is_none() {
            let folder = scratch.insert(ScratchFolder::new()?);
            log = start_log(History::new(folder.path(), u64::MAX), &root);
        }
        Ok(Self {
            settings,
            log: log.ok_or(io::ErrorKind::StorageFull)?,
            is_sampled: Exporter::samples(&root.trace, parent.as_ref()),
            written: root.clone().into(),
            root: root.into(),
            _scratch: scratch,
        })
    }

    /// The variables that make a launcher part of the build.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        let context = Context {
            is_sampled: self.is_sampled,
            ..Context::of(&self.root.borrow())
        };
        let file = std::path::absolute(self.log.path()).unwrap_or_default();
        [
            (TRACEPARENT, context.to_string().into()),
            (BUILD_LOG, file.into()),
        ]
    }

    pub fn set_progress(&self, done: usize, total: usize) {
        self.root
            .borrow_mut()
            .count(DONE, done as f64)
            .count(TOTAL, total as f64);
    }

    /// Returns `None` if the history has dropped the build.
    pub fn read(&self) -> Option<Build> {
        Build::read(&self.log.stored()?).or_log("cannot read the build's trace")
    }

    /// Runs `work` as the build. It gives its result, and how it failed if it did.
    pub async fn around<T>(&self, work: impl Future<Output = (T, Option<String>)>) -> T {
        let ended = watch::Sender::new(false);
        let main = async {
            let (done, failure) =
                tokio::select! { done = work => done, never = self.stay_alive() => never };
            self.root.replace(Span {
                end: now(),
                error: failure.unwrap_or_default(),
                ..self.root.take()
            });
            self.write_root();
            ended.send_replace(true);
            done
        };
        let (done, exported, sent) = futures::join!(
            main,
            self.export(ended.subscribe()),
            self.tell_farm(ended.subscribe())
        );
        // The launchers have already warned of a farm that is down.
        sent.or_log("the farm lacks some of the trace");
        if let Err(cause) = exported {
            eprintln!("kfarm: warning: the collector lacks some of the trace: {cause}");
        }
        done
    }

    /// Touches the file now and then, which tells a running build from one that was killed. Never
    /// returns.
    async fn stay_alive<T>(&self) -> T {
        loop {
            tokio::time::sleep(4 * PASS_ON_EVERY).await;
            self.write_root();
        }
    }

    fn write_root(&self) {
        let root = self.root.borrow().clone();
        let is_new = self.written.replace(root.clone()) != root;
        let spans = if is_new {
            std::slice::from_ref(&root)
        } else {
            &[]
        };
        self.log
            .append(spans)
            .or_log("cannot update the build's file");
    }

    /// Gives `send` the file's spans until the build has ended. `send` says whether it got an
    /// answer, and the spans that it fails on are lost. Returns the last error.
    async fn pass_on(
        &self,
        mut ended: watch::Receiver<bool>,
        mut send: impl AsyncFnMut(Vec<Span>) -> Result<bool, String>,
    ) -> Result<(), String> {
        let has_answered = Cell::new(false);
        let mut watcher = ended.clone();
        let follow = async {
            let mut offset = 0;
            let mut outcome = Ok(());
            loop {
                let is_last = *ended.borrow();
                let spans = self
                    .log
                    .read(&mut offset, SPANS_AT_ONCE)
                    .or_log("cannot read the build's file")
                    .unwrap_or_default();
                let is_behind = spans.len() >= SPANS_AT_ONCE;
                match send(spans).await {
                    Ok(answered) => has_answered.set(has_answered.get() || answered),
                    Err(error) => outcome = Err(error),
                }
                if is_behind {
                    tokio::task::yield_now().await;
                } else if is_last {
                    return outcome;
                } else {
                    tokio::select! {
                        () = tokio::time::sleep(PASS_ON_EVERY) => {}
                        _ = ended.wait_for(|ended| *ended) => {}
                    }
                }
            }
        };
        let deadline = async {
            watcher
                .wait_for(|ended| *ended)
                .await
                .or_log("the build never ended");
            tokio::time::sleep(PATIENCE).await;
            if has_answered.get() {
                tokio::time::sleep(LAST_SPANS).await;
            }
        };
        tokio::select! {
            outcome = follow => outcome,
            () = deadline => Err("it did not answer".to_owned()),
        }
    }

    async fn export(&self, ended: watch::Receiver<bool>) -> Result<(), String> {
        if !self.is_sampled || !Exporter::is_wanted() {
            return Ok(());
        }
        let mut exporter = Exporter::from_env().map_err(|error| error.to_string())?;
        self.pass_on(ended, async |spans: Vec<Span>| {
            exporter
                .export(&spans)
                .await
                .map_err(|error| error.to_string())?;
            // Only spans that have ended are sent.
            Ok(spans.iter().any(|span| span.end > 0))
        })
        .await
    }

    async fn tell_farm(&self, ended: watch::Receiver<bool>) -> Result<(), String> {
        let Some(url) = &self.settings.url else {
            return Ok(());
        };
        let mut connection = None;
        let mut progress = Progress::new(self.root.borrow().clone());
        self.pass_on(ended, async |spans| {
            let sent = self.send_to_farm(url, connection.take(), spans).await;
            let connection = connection.insert(sent.map_err(|fault| fault.to_string())?);
            self.note_jobs_on_farm(connection, &mut progress).await;
            Ok(true)
        })
        .await
    }

    /// Only the farm knows which agent has which of the build's jobs.
    async fn note_jobs_on_farm(&self, connection: &Connection, progress: &mut Progress) {
        let Span { trace, end: 0, .. } = self.root.borrow().clone() else {
            return;
        };
        let status = connection.farm().get_status(StatusRequest { trace }).await;
        let status = status.or_log("the farm does not say what runs");
        let activities = status.map(|status| progress::on_farm(status.get_ref()));
        if let Some(report) = progress.report(activities.unwrap_or_default()) {
            self.log.append(&report).or_log("cannot report progress");
        }
    }

    /// Returns the connection, for the next spans.
    async fn send_to_farm(
        &self,
        url: &str,
        connection: Option<Connection>,
        spans: Vec<Span>,
    ) -> Result<Connection, Fault> {
        let connection = match connection {
            Some(connection) => connection,
            None => self.settings.connect(url, false, LAST_SPANS).await?,
        };
        let record = TraceRecord {
            build: self.log.id.clone(),
            spans,
            exported: Exporter::is_wanted() || !self.is_sampled,
        };
        connection.farm().record_trace(record).await?;
        Ok(connection)
    }
}
