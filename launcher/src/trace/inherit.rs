//! Copies attributes such as the file from each span to its children.

use kfarm_proto::Span;
use kfarm_telemetry::names::INHERITED;
use std::collections::HashMap;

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
