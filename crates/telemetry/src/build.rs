//! A stored build, read back: its spans and what they add up to.

use crate::history::Stored;
use crate::names::*;
use kfarm_proto::Span;
use serde::Serialize;
use std::collections::HashMap;
use std::time::Duration;

/// The process that runs a build marks it as alive far more often than this.
const SILENCE: Duration = Duration::from_secs(20);

pub struct Build {
    pub spans: Vec<Span>,
    pub summary: Summary,
}

/// The field names are those of `kfarm trace list --json` and of the dashboard's routes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub id: String,
    pub trace: String,
    pub title: String,
    pub folder: String,
    pub user: String,
    pub batch: Option<String>,
    /// `running`, `finished`, `failed` or `interrupted`.
    pub state: &'static str,
    /// In seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// Compiles and links, and for a batch how far it is.
    pub compiles: u64,
    pub done: Option<f64>,
    pub total: Option<f64>,
    pub hits: u64,
    pub links: u64,
    pub failures: u64,
    pub fallbacks: u64,
    pub kernels: f64,
    pub kernel_hits: f64,
    pub saved_seconds: f64,
    /// The history had no room for all of it.
    pub truncated: bool,
    /// What it is once it falls silent. `None` if it has said how it ended.
    #[serde(skip)]
    when_silent: Option<&'static str>,
}

impl Summary {
    /// Brings the state up to date for a file that has not grown.
    pub fn at_present(mut self, stored: &Stored) -> Self {
        if let Some(state) = self.when_silent {
            let is_silent = stored.changed.elapsed().is_ok_and(|quiet| quiet > SILENCE);
            self.state = if is_silent { state } else { "running" };
            if !is_silent && state == "interrupted" {
                self.seconds = self.seconds.max(crate::now() as f64 / 1e6 - self.started);
            }
        }
        self
    }
}

impl Build {
    pub fn read(stored: &Stored) -> std::io::Result<Self> {
        let mut spans = stored.log.read(&mut 0, usize::MAX)?;
        let last: HashMap<String, usize> = spans
            .iter()
            .enumerate()
            .map(|(place, span)| (span.id.clone(), place))
            .collect();
        let mut places = 0..;
        spans.retain(|span| places.next() == last.get(&span.id).copied());
        let summary = Summary {
            id: stored.log.id.clone(),
            truncated: stored.is_full(),
            ..summarise(&spans)
        };
        Ok(Self {
            spans,
            summary: summary.at_present(stored),
        })
    }

    /// One span for each launcher.
    pub fn commands(&self) -> impl Iterator<Item = &Span> {
        commands(&self.spans)
    }
}

fn commands(spans: &[Span]) -> impl Iterator<Item = &Span> {
    spans
        .iter()
        .filter(|span| span.name == COMPILE || span.name == LINK)
}

fn summarise(spans: &[Span]) -> Summary {
    let (root, blank) = (
        spans.iter().find(|span| span.name == BUILD),
        Span::default(),
    );
    let head = root.or(commands(spans).next()).unwrap_or(&blank);
    // Other machines' clocks do not count.
    let own = || commands(spans).chain(root);
    let (start, end) = (
        own().map(|span| span.start).min().unwrap_or(0),
        own().map(|span| span.end).max().unwrap_or(0),
    );
    let count = |test: fn(&Span) -> bool| commands(spans).filter(|span| test(span)).count() as u64;
    let sum = |key| {
        commands(spans)
            .filter_map(|span| span.number(key))
            .fold(0.0, |sum, number| sum + number)
    };
    let failures = count(|span| !span.error.is_empty());
    let ending = if root.map_or(failures > 0, |root| !root.error.is_empty()) {
        "failed"
    } else {
        "finished"
    };
    let folder = head.text(FOLDER).to_owned();
    let in_folder = || {
        format!(
            "compiles in {}",
            folder.rsplit('/').next().unwrap_or_default()
        )
    };
    Summary {
        trace: head.trace.clone(),
        title: root.map_or_else(in_folder, |root| root.text(TITLE).to_owned()),
        user: head.text(USER).to_owned(),
        batch: head.texts.get(BATCH).cloned(),
        state: ending,
        when_silent: root.map_or(Some(ending), |root| {
            (root.end == 0).then_some("interrupted")
        }),
        started: start as f64 / 1e6,
        seconds: end.saturating_sub(start) as f64 / 1e6,
        compiles: count(|span| span.name == COMPILE),
        done: head.number(DONE),
        total: head.number(TOTAL),
        hits: count(|span| span.text(CACHE) == "hit"),
        links: count(|span| span.name == LINK),
        failures,
        fallbacks: count(|span| !span.text(FALLBACK).is_empty()),
        kernels: sum(KERNELS),
        kernel_hits: sum(KERNEL_HITS),
        saved_seconds: sum(SAVED_SECONDS),
        folder,
        ..Summary::default()
    }
}
