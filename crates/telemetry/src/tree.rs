//! Finds a span's children and descendants.

use kfarm_proto::Span;
use std::collections::{HashMap, HashSet};

pub struct Tree<'a>(HashMap<&'a str, Vec<&'a Span>>);

impl<'a> Tree<'a> {
    /// Children keep the order that they have in `spans`.
    pub fn of(spans: impl IntoIterator<Item = &'a Span>) -> Self {
        let mut children: HashMap<&str, Vec<&Span>> = HashMap::new();
        for span in spans {
            children.entry(&span.parent).or_default().push(span);
        }
        Self(children)
    }

    pub fn children(&self, span: &Span) -> &[&'a Span] {
        self.0.get(&*span.id).map_or(&[], Vec::as_slice)
    }

    /// Spans come from clients, so their parents may form a circle.
    pub fn descendants(&self, span: &Span) -> Vec<&'a Span> {
        let mut seen = HashSet::from([&*span.id]);
        let mut found = Vec::new();
        let mut pending = self.children(span).to_vec();
        while let Some(next) = pending.pop() {
            if seen.insert(&next.id) {
                pending.extend(self.children(next));
                found.push(next);
            }
        }
        found
    }
}
