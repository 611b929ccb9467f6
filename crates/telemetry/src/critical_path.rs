//! The chain of work that a build's end waited for.
//!
//! kfarm does not know what a build tool waits for. So it walks back from the end: within a span,
//! to the child that ended last, and from there to the one that ended last before that one began.

use crate::Build;
use crate::names::{BUILD, KERNEL, QUEUE_WAIT, WORKER};
use kfarm_proto::Span;
use std::collections::{HashMap, HashSet};

/// Spans come from clients, and may nest in any way.
const MAX_DEPTH: usize = 32;

fn walk<'a>(
    siblings: &[&'a Span],
    children: &HashMap<&str, Vec<&'a Span>>,
    depth: usize,
    path: &mut Vec<&'a Span>,
) {
    let mut before = u64::MAX;
    for span in siblings.iter().rev() {
        if span.end <= before {
            let found = path.len();
            match children
                .get(&*span.id)
                .filter(|_| span.text(WORKER).is_empty() && depth < MAX_DEPTH)
            {
                Some(inner) => walk(inner, children, depth + 1, path),
                None if !span.text(WORKER).is_empty() || span.name == QUEUE_WAIT => path.push(span),
                None => {}
            }
            // A span may begin with a wait that has a span of its own beside it.
            before = path[found..]
                .last()
                .map_or(span.start, |first| first.start.max(span.start));
        }
    }
}

/// A job that joined another is no step: it ends with that job, and has no work of its own.
fn is_step(span: &Span) -> bool {
    span.name != BUILD && span.name != KERNEL && span.text(crate::names::CACHE) != "joined"
}

impl Build {
    /// The spans on the critical path, in order of time. Each span held a slot, or is a wait in a
    /// queue.
    pub fn critical_path(&self) -> Vec<&Span> {
        let mut spans: Vec<&Span> = self.spans.iter().filter(|span| is_step(span)).collect();
        spans.sort_by_key(|span| span.end);
        let known: HashSet<&str> = spans.iter().map(|span| &*span.id).collect();
        let mut roots = Vec::new();
        let mut children = HashMap::<_, Vec<_>>::new();
        let mut path = Vec::new();
        for span in spans {
            if known.contains(&*span.parent) {
                children.entry(&*span.parent).or_default().push(span);
            } else {
                roots.push(span);
            }
        }
        walk(&roots, &children, 0, &mut path);
        path.reverse();
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_what_ended_last() {
        let rows = [
            ("a.cpp", "", 0, 50),
            ("front", "a.cpp", 0, 10),
            ("host", "a.cpp", 10, 30),
            ("device", "a.cpp", 10, 20),
            ("short", "a.cpp", 20, 25),
            ("wait", "a.cpp", 20, 26),
            ("job.cpp", "a.cpp", 21, 49),
            ("long", "job.cpp", 26, 49),
            ("ptxas", "long", 40, 49),
            ("b.cpp", "", 5, 45),
            ("other", "b.cpp", 5, 45),
            ("link", "", 51, 60),
        ];
        let span = |(id, parent, start, end): (&str, &str, u64, u64)| {
            let mut span = Span {
                id: id.into(),
                parent: parent.into(),
                start,
                end,
                ..Span::default()
            };
            span.set(WORKER, if id.ends_with(".cpp") { "" } else { "node" });
            span
        };
        let build = Build {
            spans: rows.map(span).into(),
            summary: Default::default(),
        };
        assert!(
            build
                .critical_path()
                .iter()
                .map(|span| &span.id)
                .eq(["front", "device", "wait", "long", "link"])
        );
    }
}
