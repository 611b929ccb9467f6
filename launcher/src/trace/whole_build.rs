//! Makes one trace of all the launchers that a command starts.
//!
//! They add their spans to the build's file and wait for nobody. This process passes them on as they come.

use super::{BUILD_LOG, PATIENCE};
use crate::settings::{Settings, user_name};
use kfarm_proto::{Span, TraceRecord};
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Build, Context, Exporter, History, Log, TRACEPARENT, new_id, now};
use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io;
use std::time::Duration;
use tokio::sync::watch;

const PASS_ON_EVERY: Duration = Duration::from_millis(500);
const SPANS_AT_ONCE: usize = 2000;

/// How long one that has answered before may take over the last spans.
const LAST_SPANS: Duration = Duration::from_secs(5);

pub struct WholeBuild<'a> {
    settings: &'a Settings,
    log: Log,
    root: RefCell<Span>,
    /// What the file last got of it.
    written: RefCell<Span>,
    is_sampled: bool,
    /// Holds the file where no history is kept.
    _scratch: Option<tempfile::TempDir>,
}

impl<'a> WholeBuild<'a> {
    /// Whether this process is part of a build already.
    pub fn is_running() -> bool {
        std::env::var_os(BUILD_LOG).is_some()
    }

    pub fn begin(settings: &'a Settings, title: &str, batch: Option<&str>) -> io::Result<Self> {
        let parent = Context::inherited();
        let (trace, id) =
            (parent.as_ref().map_or_else(|| new_id() + &new_id(), |parent| parent.trace.clone()), new_id());
        let is_sampled = Exporter::samples(&trace, parent.as_ref());
        let (name, service, parent) =
            (BUILD.to_owned(), "kfarm".to_owned(), parent.map(|parent| parent.span).unwrap_or_default());
        let mut root = Span { trace, id, parent, name, service, start: now(), ..Span::default() };
        root.set(TITLE, title).set(FOLDER, std::env::current_dir()?.display()).set(USER, user_name());
        root.texts.extend(batch.map(|id| (BATCH.to_owned(), id.to_owned())));
        let start_in =
            |history: History| history.log(&root.id).filter(|log| log.append(std::slice::from_ref(&root)).is_ok());
        let (log, _scratch) = match settings.history().and_then(start_in) {
            Some(log) => (log, None),
            None => {
                let scratch = kfarm_agent::scratch_folder()?;
                (start_in(History::new(scratch.path(), u64::MAX)).ok_or(io::ErrorKind::StorageFull)?, Some(scratch))
            }
        };
        Ok(Self { settings, log, written: root.clone().into(), root: root.into(), is_sampled, _scratch })
    }

    /// What makes a launcher part of it.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        let context = Context { is_sampled: self.is_sampled, ..Context::of(&self.root.borrow()) };
        [
            (TRACEPARENT, context.to_string().into()),
            (BUILD_LOG, std::path::absolute(self.log.path()).unwrap_or_default().into()),
        ]
    }

    pub fn set_progress(&self, done: usize, total: usize) {
        self.root.borrow_mut().count(DONE, done as f64).count(TOTAL, total as f64);
    }

    /// `None` if the history has dropped it.
    pub fn read(&self) -> Option<Build> {
        Build::read(&self.log.stored()?).ok()
    }

    fn write_root(&self) {
        let root = self.root.borrow().clone();
        let is_new = self.written.replace(root.clone()) != root;
        let _ = self.log.append(if is_new { std::slice::from_ref(&root) } else { &[] });
    }

    /// Gives `send` the file's spans until the build has ended. Those that it fails on are lost. Returns the last error.
    async fn pass_on(
        &self,
        mut ended: watch::Receiver<bool>,
        mut send: impl AsyncFnMut(Vec<Span>) -> Result<bool, String>,
    ) -> Option<String> {
        let (has_answered, mut watcher) = (Cell::new(false), ended.clone());
        let follow = async {
            let (mut offset, mut failure) = (0, None);
            loop {
                let is_last = *ended.borrow();
                let spans = self.log.read(&mut offset, SPANS_AT_ONCE).unwrap_or_default();
                let is_behind = spans.len() >= SPANS_AT_ONCE;
                match send(spans).await {
                    Ok(answered) => has_answered.set(has_answered.get() || answered),
                    Err(error) => failure = Some(error),
                }
                match (is_behind, is_last) {
                    (true, _) => tokio::task::yield_now().await,
                    (false, true) => return failure,
                    (false, false) => _ = tokio::time::timeout(PASS_ON_EVERY, ended.wait_for(|ended| *ended)).await,
                }
            }
        };
        let deadline = async {
            let _ = watcher.wait_for(|ended| *ended).await;
            tokio::time::sleep(PATIENCE).await;
            tokio::time::sleep(if has_answered.get() { LAST_SPANS } else { Duration::ZERO }).await;
        };
        tokio::select! {
            failure = follow => failure,
            () = deadline => Some("it did not answer".to_owned()),
        }
    }

    async fn export(&self, ended: watch::Receiver<bool>) -> Option<String> {
        let mut exporter = match (self.is_sampled && Exporter::is_wanted()).then(Exporter::from_env)? {
            Ok(exporter) => exporter,
            Err(error) => return Some(error.to_string()),
        };
        let send = async |spans: Vec<Span>| {
            exporter
                .export(&spans)
                .await
                .map(|()| spans.iter().any(|span| span.end > 0))
                .map_err(|error| error.to_string())
        };
        self.pass_on(ended, send).await
    }

    async fn tell_farm(&self, ended: watch::Receiver<bool>) -> Option<String> {
        let (url, mut kept) = (self.settings.url.as_ref()?, None);
        let exported = Exporter::is_wanted() || !self.is_sampled;
        let send = async |spans| {
            let connection = match kept.take() {
                Some(connection) => connection,
                None => self.settings.connect(url, false, LAST_SPANS).await.map_err(|fault| fault.to_string())?,
            };
            let record = TraceRecord { build: self.log.id.clone(), spans, exported };
            connection.farm().record_trace(record).await.map_err(|status| status.to_string())?;
            kept = Some(connection);
            Ok(true)
        };
        self.pass_on(ended, send).await
    }

    /// `work` also says how it failed, if it did.
    pub async fn around<T>(&self, work: impl Future<Output = (T, Option<String>)>) -> T {
        let ended = watch::Sender::new(false);
        let stay_alive = async {
            loop {
                tokio::time::sleep(4 * PASS_ON_EVERY).await;
                self.write_root();
            }
        };
        let main = async {
            let (done, failure) = tokio::select! { done = work => done, never = stay_alive => never };
            let root = Span { end: now(), error: failure.unwrap_or_default(), ..self.root.take() };
            self.root.replace(root);
            self.write_root();
            ended.send_replace(true);
            done
        };
        // Launchers warn of a farm that is down.
        let (done, lost, _) = futures::join!(main, self.export(ended.subscribe()), self.tell_farm(ended.subscribe()));
        lost.into_iter().for_each(|cause| eprintln!("kfarm: warning: the collector lacks some of the trace: {cause}"));
        done
    }
}
