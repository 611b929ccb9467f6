//! Copies attributes such as the file from each span to its children.

use kfarm_proto::Span;
use kfarm_telemetry::names::{FILE, INHERITED, JOB, KERNEL, LINE};
use std::collections::HashMap;

fn function_and_line(span: &Span) -> Option<(String, u32)> {
    Some((span.text(KERNEL).to_owned(), span.number(LINE)? as u32))
}

/// Gives each piece's job the file of its kernel. That may be a header, or any source of a link, so
/// the command's own file would not fit the job's line.
pub(super) fn place_jobs(spans: &mut [Span]) {
    let kernels = spans.iter().filter(|span| span.name == KERNEL);
    let files: HashMap<(String, u32), String> = kernels
        .filter_map(|kernel| Some((function_and_line(kernel)?, kernel.texts.get(FILE)?.clone())))
        .collect();
    for job in spans.iter_mut().filter(|span| span.name == JOB) {
        if let Some(file) = function_and_line(job).and_then(|place| files.get(&place)) {
            job.set(FILE, file);
        }
    }
}

/// A span must come after its parent.
pub(super) fn inherit(spans: &mut [Span]) {
    let mut positions: HashMap<String, usize> = HashMap::new();
    for position in 0..spans.len() {
        let (before, rest) = spans.split_at_mut(position);
        let span = &mut rest[0];
        if let Some(&parent) = positions.get(&span.parent) {
            inherit_from(&before[parent], span);
        }
        positions.insert(span.id.clone(), position);
    }
}

pub(super) fn inherit_from(parent: &Span, span: &mut Span) {
    for key in INHERITED {
        if let Some(text) = parent.texts.get(key) {
            span.texts
                .entry(key.to_owned())
                .or_insert_with(|| text.clone());
        }
        if let Some(number) = parent.number(key) {
            span.numbers.entry(key.to_owned()).or_insert(number);
        }
    }
}
