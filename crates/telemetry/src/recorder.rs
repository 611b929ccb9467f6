//! Collects the spans of one launcher, call or job. Outside [`record`], every function here does
//! nothing.

use crate::context::{Context, new_id};
use crate::names::{AGENT, WORKER};
use kfarm_proto::Span;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::{SystemTime, UNIX_EPOCH};
use tokio::task::futures::TaskLocalFuture;

tokio::task_local! {
    static CURRENT: Option<Open>;
}

/// The process that records spans.
pub struct Process {
    pub service: &'static str,
    /// The name of the agent, or of the machine.
    pub name: String,
}

struct Recording {
    process: Process,
    spans: Mutex<Vec<Span>>,
    /// The recordings that began inside this one, as those of a launcher's own agent do.
    inner: Mutex<Vec<Weak<Recording>>>,
}

/// A span that ends when this is dropped.
pub struct Open {
    recording: Arc<Recording>,
    place: usize,
    holds_slot: bool,
}

/// The time in microseconds since 1970, as spans hold it.
pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros() as u64
}

impl Recording {
    fn open_spans(&self) -> Vec<Span> {
        let mut open = Vec::from_iter(
            self.spans
                .lock()
                .iter()
                .filter(|span| span.end == 0)
                .cloned(),
        );
        for inner in self.inner.lock().iter().filter_map(Weak::upgrade) {
            open.extend(inner.open_spans());
        }
        open
    }

    fn open(self: &Arc<Self>, name: &str, trace: String, parent: String, holds_slot: bool) -> Open {
        let name = name.to_owned();
        let service = self.process.service.to_owned();
        let mut spans = self.spans.lock();
        spans.push(Span {
            trace,
            id: new_id(),
            parent,
            name,
            service,
            start: now(),
            ..Span::default()
        });
        Open {
            recording: self.clone(),
            place: spans.len() - 1,
            holds_slot,
        }
    }
}

impl Open {
    /// `change` must not record.
    pub fn annotate(&self, change: impl FnOnce(&mut Span)) {
        if let Some(span) = self.recording.spans.lock().get_mut(self.place) {
            change(span);
        }
    }

    pub fn context(&self) -> Context {
        Context::of(
            self.recording
                .spans
                .lock()
                .get(self.place)
                .unwrap_or(&Span::default()),
        )
    }

    /// Moves spans that another machine recorded during this one, if its clock puts them outside it.
    pub fn fit(&self, spans: &mut [Span]) {
        let (mut start, end) = (0, now());
        self.annotate(|own| start = own.start);
        let first = spans.iter().map(|span| span.start).min().unwrap_or(start);
        let last = spans.iter().map(|span| span.end).max().unwrap_or(end);
        if first < start || last > end {
            // They ended just before they were sent.
            let moved = |time: u64| time.saturating_add_signed(end.wrapping_sub(last) as i64);
            spans
                .iter_mut()
                .for_each(|span| (span.start, span.end) = (moved(span.start), moved(span.end)));
        }
    }

    pub fn child(&self, name: &str) -> Self {
        let Context { trace, span, .. } = self.context();
        self.recording.open(name, trace, span, self.holds_slot)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.annotate(|span| span.end = if span.end == 0 { now() } else { span.end });
    }
}

fn with_current<T>(act: impl FnOnce(&Open) -> T) -> Option<T> {
    CURRENT.try_with(|current| current.as_ref().map(act)).ok()?
}

/// Runs `work` in a new recording, or without `process` in none. Its first span is the root, and
/// each other follows its parent. Without a `parent` it starts a trace.
pub async fn record<T>(
    process: Option<Process>,
    parent: Option<Context>,
    name: &str,
    work: impl Future<Output = T>,
) -> (T, Vec<Span>) {
    let recording = process.map(|process| {
        let recording = Arc::new(Recording {
            process,
            spans: Mutex::default(),
            inner: Mutex::default(),
        });
        with_current(|outer| {
            outer
                .recording
                .inner
                .lock()
                .push(Arc::downgrade(&recording))
        });
        recording
    });
    let root = recording.as_ref().map(|recording| match parent {
        Some(parent) => recording.open(name, parent.trace, parent.span, false),
        None => recording.open(name, new_id() + &new_id(), String::new(), false),
    });
    let done = CURRENT.scope(root, work).await;
    (
        done,
        recording
            .map(|recording| std::mem::take(&mut *recording.spans.lock()))
            .unwrap_or_default(),
    )
}

/// A child of the current span.
pub fn open(name: &str) -> Option<Open> {
    with_current(|parent| parent.child(name))
}

/// As [`open`], with one attribute.
pub fn open_with(name: &str, key: &str, value: impl std::fmt::Display) -> Option<Open> {
    open(name).inspect(|open| open.annotate(|span| _ = span.set(key, value)))
}

/// Runs `future` with this as the current span.
pub fn within<F: Future>(span: Option<Open>, future: F) -> TaskLocalFuture<Option<Open>, F> {
    CURRENT.scope(span, future)
}

/// Runs `future` as a child of the current span, which starts now.
pub fn span<F: Future>(name: &str, future: F) -> TaskLocalFuture<Option<Open>, F> {
    CURRENT.scope(open(name), future)
}

/// As [`span`], for work that holds a slot.
pub fn work<F: Future>(name: &str, future: F) -> TaskLocalFuture<Option<Open>, F> {
    let mut opened = open(name);
    if let Some(open) = opened.as_mut().filter(|open| !open.holds_slot) {
        open.holds_slot = true;
        let name = &open.recording.process.name;
        open.annotate(|span| {
            span.set(WORKER, name).set(AGENT, name);
        });
    }
    CURRENT.scope(opened, future)
}

pub fn current() -> Option<Context> {
    with_current(Open::context)
}

/// Changes the current span.
pub fn annotate(change: impl FnOnce(&mut Span)) {
    with_current(|open| open.annotate(change));
}

pub fn annotate_root(change: impl FnOnce(&mut Span)) {
    with_current(|open| open.recording.spans.lock().first_mut().map(change));
}

/// The spans that have not ended, each after its parent.
pub fn open_spans() -> Vec<Span> {
    with_current(|open| open.recording.open_spans()).unwrap_or_default()
}

/// This recording's own spans so far.
pub fn spans_so_far() -> Vec<Span> {
    with_current(|open| open.recording.spans.lock().clone()).unwrap_or_default()
}

/// Adds spans that another process recorded.
pub fn adopt(mut spans: Vec<Span>) {
    with_current(|open| {
        open.fit(&mut spans);
        open.recording.spans.lock().extend(spans);
    });
}
