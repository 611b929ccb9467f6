//! The chain of work and waits that a build's end waited for. It covers every moment of the build.
//!
//! kfarm does not know what a build tool waits for. So it walks back from the end: within a span,
//! to the child that ended last, and from there to the one that ended last before that one began.

use crate::names::*;
use crate::{Build, Tree};
use kfarm_proto::Span;
use std::collections::HashSet;

/// The step for a launcher's own work between its tools, such as hashing, splitting and transfers.
pub const LAUNCHER: &str = "launcher";
/// The step for the time between two launchers, with any commands that are not kfarm's.
pub const BUILD_TOOL: &str = "build tool";
/// The step for a job that another request had queued.
const JOINED_WAIT: &str = "equal job's wait";

/// Spans come from clients, and may nest in any way.
const MAX_DEPTH: usize = 32;

fn is_joined(span: &Span) -> bool {
    span.text(CACHE) == "joined"
}

fn is_step(span: &Span) -> bool {
    span.is_work() || [QUEUE_WAIT, SLOT_WAIT].contains(&&*span.name) || is_joined(span)
}

/// Adds the steps of the span to `path`, the last first.
fn walk<'a>(span: &'a Span, tree: &Tree<'a>, depth: usize, path: &mut Vec<&'a Span>) {
    if is_step(span) {
        path.push(span);
        return;
    }
    let mut before = u64::MAX;
    for child in tree.children(span).iter().rev() {
        // A call to a farm would hide the jobs that it waits for. It only fills the gaps between them.
        if child.end <= before && depth < MAX_DEPTH && child.name != FARM_WAIT {
            let found = path.len();
            walk(child, tree, depth + 1, path);
            // A span may begin with a wait that has a span of its own beside it.
            before = path[found..]
                .last()
                .map_or(child.start, |first| first.start.max(child.start));
        }
    }
}

/// Steps with no gap between them, and no overlap.
struct Path {
    steps: Vec<Span>,
    end: u64,
}

impl Path {
    fn add(&mut self, step: Span, end: u64) {
        if end > self.end {
            let start = std::mem::replace(&mut self.end, end);
            self.steps.push(Span { start, end, ..step });
        }
    }

    /// A gap's id stays the same as the build goes on, so that a link to it does.
    fn fill(&mut self, name: &str, command: &Span, end: u64) {
        let mut gap = Span {
            id: format!("{}-{}", command.id, self.end),
            name: name.to_owned(),
            ..Span::default()
        };
        gap.set(
            FILE,
            if name == BUILD_TOOL {
                ""
            } else {
                command.text(FILE)
            },
        );
        self.add(gap, end);
    }

    fn add_step(&mut self, step: &Span, end: u64) {
        let mut step = step.clone();
        if is_joined(&step) {
            step.name = JOINED_WAIT.to_owned();
        }
        let end = step.end.min(end);
        self.add(step, end);
    }

    /// Time between two steps is the launcher's own only while nothing else of the command runs or waits. `others` are in
    /// order of precedence.
    fn bridge(&mut self, command: &Span, others: &[&Span], end: u64) {
        while self.end < end {
            let now = self.end;
            let starts = others
                .iter()
                .map(|span| span.start)
                .filter(|start| *start > now);
            let next = starts.min().unwrap_or(end).min(end);
            match others
                .iter()
                .find(|span| (span.start..span.end).contains(&now))
            {
                Some(step) if is_step(step) => self.add_step(step, end),
                Some(wait) => self.add_step(wait, next),
                None => self.fill(LAUNCHER, command, next),
            }
        }
    }

    /// Each step is cut to the command's own time.
    fn add_command(&mut self, command: &Span, tree: &Tree<'_>) {
        let mut steps = Vec::new();
        walk(command, tree, 0, &mut steps);
        let mut others = tree.descendants(command);
        others.retain(|span| is_step(span) || span.name == FARM_WAIT);
        others.sort_by_key(|span| (!span.is_work(), span.name == FARM_WAIT));
        self.fill(BUILD_TOOL, command, command.start);
        for step in steps.into_iter().rev() {
            self.bridge(command, &others, step.start.min(command.end));
            self.add_step(step, command.end);
        }
        self.bridge(command, &others, command.end);
    }
}

impl Build {
    /// The spans that may lead to a step, in order of their end.
    fn candidates(&self) -> Vec<&Span> {
        let own_jobs: HashSet<(&String, &Vec<String>)> = self
            .spans
            .iter()
            .filter(|span| span.name == JOB && !is_joined(span))
            .map(|job| (&job.parent, &job.links))
            .collect();
        let mut spans = Vec::from_iter(&self.spans);
        spans.retain(|span| span.name != BUILD && span.name != KERNEL);
        // A job that joined its sibling ends with it, and the sibling has the work.
        spans.retain(|span| !is_joined(span) || !own_jobs.contains(&(&span.parent, &span.links)));
        spans.sort_by_key(|span| span.end);
        spans
    }

    /// The steps in order of time. Each is work that held a slot, a wait, [`LAUNCHER`] or
    /// [`BUILD_TOOL`]. Once the build has ended, they add up to its time.
    pub fn critical_path(&self) -> Vec<Span> {
        let spans = self.candidates();
        let known: HashSet<&str> = spans.iter().map(|span| &*span.id).collect();
        let mut commands: Vec<&Span> = Vec::new();
        for span in spans.iter().rev() {
            if !known.contains(&*span.parent)
                && commands.last().is_none_or(|next| span.end <= next.start)
            {
                commands.push(span);
            }
        }

        let tree = Tree::of(spans);
        let extent = self.extent();
        let mut path = Path {
            steps: Vec::new(),
            end: extent.start,
        };
        for command in commands.into_iter().rev() {
            path.add_command(command, &tree);
        }
        if self.summary.state != "running" {
            path.fill(BUILD_TOOL, &Span::default(), extent.end);
        }
        path.steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_what_ended_last_and_leaves_no_gap() {
        let rows = [
            ("a.cpp", "", 0, 50),
            ("front", "a.cpp", 2, 10),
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
        let mut build = Build {
            spans: rows.map(span).into(),
            ..Build::default()
        };
        build.summary.seconds = 63e-6;
        let path = build.critical_path();
        let steps = path.iter().map(|step| {
            let name = if step.name.is_empty() {
                &step.id
            } else {
                &step.name
            };
            (name.as_str(), step.end - step.start)
        });
        assert_eq!(
            Vec::from_iter(steps),
            [
                (LAUNCHER, 2),
                ("front", 8),
                ("device", 10),
                ("wait", 6),
                ("long", 23),
                (LAUNCHER, 1),
                (BUILD_TOOL, 1),
                ("link", 9),
                (BUILD_TOOL, 3)
            ]
        );

        // A link to the launcher's step still leads there when an earlier command has ended too.
        let ids = |build: &Build| {
            let path = build.critical_path().into_iter();
            Vec::from_iter(
                path.filter(|step| step.name == LAUNCHER)
                    .map(|step| step.id),
            )
        };
        build.spans = [("a.cpp", "", 20, 50), ("front", "a.cpp", 22, 50)]
            .map(span)
            .into();
        let alone = ids(&build);
        build
            .spans
            .extend([("b.cpp", "", 0, 10), ("other", "b.cpp", 2, 10)].map(span));
        assert_eq!(ids(&build)[1..], alone);

        // A call to a farm lasts longer than its jobs, which lie beside it.
        let rows = [
            ("a.cpp", "", 0, 50),
            ("first", "a.cpp", 1, 40),
            ("job.cpp", "a.cpp", 1, 49),
            ("wait.cpp", "job.cpp", 1, 20),
            ("last", "job.cpp", 20, 49),
            ("call.cpp", "a.cpp", 0, 50),
        ];
        build.spans = rows.map(span).into();
        build.spans[3].name = QUEUE_WAIT.to_owned();
        build.spans[5].name = FARM_WAIT.to_owned();
        let path = build.critical_path();
        assert_eq!(
            Vec::from_iter(path[1..3].iter().map(|step| &*step.id)),
            ["wait.cpp", "last"]
        );

        // A wait that ends just after the next step has begun still accounts for its time.
        let rows = [
            ("a.cpp", "", 0, 50),
            ("wait", "a.cpp", 0, 41),
            ("nvlink", "a.cpp", 40, 50),
        ];
        build.spans = rows.map(span).into();
        let path = build.critical_path();
        assert_eq!(
            Vec::from_iter(path[..2].iter().map(|step| (&*step.id, step.end))),
            [("wait", 40), ("nvlink", 50)]
        );
    }
}
