//! Reports of what runs and what waits, which go into a build's file while its commands run.
//!
//! A report is a `progress` span and its `activity` spans. None of them ends, so no collector gets
//! them.

use crate::context::new_id;
use crate::names::{ACTIVITY, CANCELLED, PROGRESS};
use kfarm_proto::Span;
use std::collections::HashMap;

/// The number of a report. It is 0 in the last one.
const REPORT: &str = "report";

/// Writes the reports of one launcher, or of a build's jobs on a farm.
pub struct Progress {
    head: Span,
    reports: u32,
    activities: Vec<Span>,
}

impl Progress {
    /// `subject` is the span of the command or the build.
    pub fn new(subject: Span) -> Self {
        Self {
            head: Span {
                id: new_id(),
                parent: subject.id.clone(),
                name: PROGRESS.to_owned(),
                end: 0,
                ..subject
            },
            reports: 0,
            activities: Vec::new(),
        }
    }

    /// Each activity needs only its start and its attributes. Returns `None` if they are those of
    /// the last report.
    pub fn report(&mut self, activities: Vec<Span>) -> Option<Vec<Span>> {
        if activities == self.activities {
            return None;
        }
        self.activities.clone_from(&activities);
        self.reports += 1;
        let mut spans = vec![self.head.clone()];
        spans.extend(activities.into_iter().map(|activity| Span {
            id: new_id(),
            parent: self.head.id.clone(),
            name: ACTIVITY.to_owned(),
            ..activity
        }));
        for span in &mut spans {
            span.count(REPORT, self.reports);
        }
        Some(spans)
    }

    /// The report that nothing is left. Returns `None` if no reader needs it.
    pub fn last_report(&self, is_cancelled: bool) -> Option<Span> {
        let mut head = self.head.clone();
        head.count(REPORT, 0);
        if is_cancelled {
            head.error = CANCELLED.to_owned();
        }
        (is_cancelled || self.reports > 0).then_some(head)
    }
}

pub(crate) fn is_report(span: &Span) -> bool {
    span.name == PROGRESS || span.name == ACTIVITY
}

/// The activities of each reporter's latest report. `reports` has only the latest `progress` spans.
pub(crate) fn latest(mut reports: Vec<Span>) -> Vec<Span> {
    let heads = reports.iter().filter(|span| span.name == PROGRESS);
    let numbers: HashMap<String, Option<f64>> = heads
        .map(|head| (head.id.clone(), head.number(REPORT)))
        .collect();
    reports.retain(|span| {
        span.name == ACTIVITY && numbers.get(&span.parent) == Some(&span.number(REPORT))
    });
    reports
}
