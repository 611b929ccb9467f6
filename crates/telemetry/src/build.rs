//! A stored build, read back: its spans and what they add up to.

use crate::history::Stored;
use crate::names::*;
use crate::progress;
use kfarm_proto::Span;
use serde::Serialize;
use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

/// The process that runs a build marks it as alive far more often than this.
const SILENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Build {
    pub spans: Vec<Span>,
    /// What runs or waits. It is empty unless the build is running.
    pub activities: Vec<Span>,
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
    /// `running`, `finished`, `failed`, `cancelled`, or `interrupted` if it was killed outright.
    pub state: &'static str,
    /// When the build began, in seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// Compiles and links, and for a batch how far it is.
    pub compiles: u64,
    pub done: Option<f64>,
    pub total: Option<f64>,
    /// As `file_hits`, `file_misses` and `remote_hits` in `kfarm stats`.
    pub hits: u64,
    pub misses: u64,
    pub remote_hits: u64,
    pub links: u64,
    pub failures: u64,
    pub fallbacks: u64,
    pub kernels: f64,
    pub kernel_hits: f64,
    pub saved_seconds: f64,
    /// Whether the history had no room for all of the build.
    pub truncated: bool,
    /// The state that the build gets once its file stops changing. `None` if it has recorded its
    /// end.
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
        let reports = spans.iter().filter(|span| progress::is_report(span));
        let mut activities = progress::latest(reports.cloned().collect());
        let summary = Summary {
            id: stored.log.id.clone(),
            truncated: stored.is_full(),
            ..summarise(&spans, !activities.is_empty())
        };
        let summary = summary.at_present(stored);
        activities.retain(|_| summary.state == "running");
        spans.retain(|span| !progress::is_report(span));
        Ok(Self {
            spans,
            activities,
            summary,
        })
    }

    /// When the build began and ended, as spans hold times.
    pub fn extent(&self) -> Range<u64> {
        let start = (self.summary.started * 1e6).round() as u64;
        start..start.saturating_add((self.summary.seconds * 1e6).round() as u64)
    }

    /// How the build's own command failed. It is empty if that did not, or if there is none.
    pub fn error(&self) -> &str {
        let root = self.spans.iter().find(|span| span.name == BUILD);
        root.map_or("", |root| &root.error)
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

fn count(spans: &[Span], test: fn(&Span) -> bool) -> u64 {
    commands(spans).filter(|span| test(span)).count() as u64
}

/// A command that an earlier release recorded has only its outcome.
fn files(spans: &[Span], key: &str, outcome: &str) -> u64 {
    let each = commands(spans).map(|span| {
        span.number(key)
            .map_or((span.text(CACHE) == outcome).into(), |count| count as u64)
    });
    each.sum()
}

/// Adds up an attribute of all commands. `Iterator::sum` would give -0.0 for none.
fn sum(spans: &[Span], key: &str) -> f64 {
    commands(spans)
        .filter_map(|span| span.number(key))
        .fold(0.0, |sum, number| sum + number)
}

/// `is_busy` says that some launcher has not reported its end.
fn summarise(spans: &[Span], is_busy: bool) -> Summary {
    let root = spans.iter().find(|span| span.name == BUILD);
    let blank = Span::default();
    // Other machines' clocks do not count.
    let reporters = spans.iter().filter(|span| span.name == PROGRESS);
    let own: Vec<&Span> = root
        .into_iter()
        .chain(commands(spans))
        .chain(reporters)
        .collect();
    let head = own.first().copied().unwrap_or(&blank);
    let start = own.iter().map(|span| span.start).min().unwrap_or(0);
    let end = own.iter().map(|span| span.end).max().unwrap_or(0);
    let failures = count(spans, |span| {
        !span.error.is_empty() && span.error != CANCELLED
    });
    let has_failed = root.map_or(failures > 0, |root| !root.error.is_empty());
    let ending = if root
        .or(spans.last())
        .is_some_and(|last| last.error == CANCELLED)
    {
        CANCELLED
    } else if has_failed {
        "failed"
    } else {
        "finished"
    };
    let folder = head.text(FOLDER).to_owned();
    let title = match root {
        Some(root) => root.text(TITLE).to_owned(),
        None => format!(
            "compiles in {}",
            folder.rsplit('/').next().unwrap_or_default()
        ),
    };
    let when_silent = match root {
        None if is_busy => Some("interrupted"),
        None if ending == CANCELLED => None,
        None => Some(ending),
        Some(root) if root.end == 0 => Some("interrupted"),
        Some(_) => None,
    };
    Summary {
        trace: head.trace.clone(),
        title,
        user: head.text(USER).to_owned(),
        batch: head.texts.get(BATCH).cloned(),
        state: ending,
        when_silent,
        started: start as f64 / 1e6,
        seconds: end.saturating_sub(start) as f64 / 1e6,
        compiles: count(spans, |span| span.name == COMPILE),
        done: head.number(DONE),
        total: head.number(TOTAL),
        hits: files(spans, FILE_HITS, "hit"),
        misses: files(spans, FILE_MISSES, "miss"),
        remote_hits: sum(spans, REMOTE_HITS) as u64,
        links: count(spans, |span| span.name == LINK),
        failures,
        fallbacks: count(spans, |span| !span.text(FALLBACK).is_empty()),
        kernels: sum(spans, KERNELS),
        kernel_hits: sum(spans, KERNEL_HITS),
        saved_seconds: sum(spans, SAVED_SECONDS),
        folder,
        ..Summary::default()
    }
}
