//! Runs a build again on paper, with other work or other slots.
//!
//! A trace does not say what waited for what. So a tool's run is taken to need all of its command's
//! runs that had ended when it asked for a slot. A link needs all commands that had ended when it
//! began, and a compile needs the last of them, whose place in the build tool it took. The time
//! between those ends and the start is kept as it was.

use kfarm_proto::Span;
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Build, Tree};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

/// What a hit takes, in microseconds like all times here.
const HIT: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Machine,
    Farm,
}

impl Place {
    pub fn of(span: &Span) -> Self {
        match &*span.service {
            "kfarm" | "" => Self::Machine,
            _ => Self::Farm,
        }
    }
}

/// Work in place of one tool's run: a part that runs alone, and then parts that may run side by
/// side. Each is in seconds.
pub(super) struct Work {
    pub alone: f64,
    pub parts: Vec<f64>,
}

/// How a replay differs from the build. Spans are named by their ids.
#[derive(Default)]
pub(super) struct Change<'a> {
    pub slots: Option<(Place, usize)>,
    /// The commands that hit the cache.
    pub hits: HashSet<&'a str>,
    pub work: HashMap<&'a str, Work>,
}

/// A tool's run, between the times at which its launcher asked for it and got the result.
struct Run<'a> {
    span: &'a Span,
    asked: u64,
    done: u64,
}

struct Task {
    time: u64,
    /// Where it needs a slot, if it does.
    place: Option<Place>,
    followers: Vec<usize>,
    waits_for: usize,
}

/// Tasks and what each waits for. Task 0 is the build's start.
#[derive(Default)]
struct Graph(Vec<Task>);

impl Graph {
    fn add(&mut self, time: u64, place: Option<Place>, after: &[usize]) -> usize {
        let number = self.0.len();
        for &earlier in after {
            self.0[earlier].followers.push(number);
        }
        self.0.push(Task {
            time,
            place,
            followers: Vec::new(),
            waits_for: after.len(),
        });
        number
    }

    /// When the last task ends, if each takes the first free slot in the order of their asking.
    fn length(mut self, slots: impl Fn(Place) -> usize) -> u64 {
        let mut free_at: HashMap<Place, BinaryHeap<Reverse<u64>>> = HashMap::new();
        let mut ready_at = vec![0; self.0.len()];
        let mut ready = BinaryHeap::from([Reverse((0_u64, 0))]);
        let mut length = 0;
        while let Some(Reverse((asked, number))) = ready.pop() {
            let task = &mut self.0[number];
            let mut end = asked.saturating_add(task.time);
            if let Some(place) = task.place {
                let taken = free_at.entry(place).or_default();
                if taken.len() >= slots(place)
                    && let Some(Reverse(free)) = taken.pop()
                {
                    end = end.max(free.saturating_add(task.time));
                }
                taken.push(Reverse(end));
            }
            length = length.max(end);
            for follower in std::mem::take(&mut task.followers) {
                ready_at[follower] = end.max(ready_at[follower]);
                self.0[follower].waits_for -= 1;
                if self.0[follower].waits_for == 0 {
                    ready.push(Reverse((ready_at[follower], follower)));
                }
            }
        }
        length
    }
}

/// The tasks that had ended by some time in the real build.
struct Ended {
    /// The others, with the times of their ends.
    pending: BinaryHeap<Reverse<(u64, usize)>>,
    /// A task that follows them all.
    all: usize,
    last: usize,
    last_end: u64,
}

impl Ended {
    fn since(start: usize, time: u64) -> Self {
        Self {
            pending: BinaryHeap::new(),
            all: start,
            last: start,
            last_end: time,
        }
    }

    /// Moves on to `time`, and returns how long after the last end that is.
    fn advance(&mut self, graph: &mut Graph, time: u64) -> u64 {
        while let Some(&Reverse((end, task))) = self.pending.peek()
            && end <= time
        {
            self.pending.pop();
            self.all = graph.add(0, None, &[self.all, task]);
            (self.last, self.last_end) = (task, end);
        }
        time.saturating_sub(self.last_end)
    }
}

fn micros(seconds: f64) -> u64 {
    (seconds * 1e6) as u64
}

/// Returns the task that ends the run.
fn add_run(graph: &mut Graph, span: &Span, change: &Change<'_>, after: usize) -> usize {
    let place = Some(Place::of(span));
    let Some(work) = change.work.get(&*span.id) else {
        return graph.add(micros(span.seconds()), place, &[after]);
    };
    let mut ends = vec![after];
    if work.alone > 0.0 {
        ends[0] = graph.add(micros(work.alone), place, &[after]);
    }
    for &part in &work.parts {
        ends.push(graph.add(micros(part), place, &[ends[0]]));
    }
    graph.add(0, None, &ends)
}

pub(super) struct Replay<'a> {
    pub build: &'a Build,
    pub tree: Tree<'a>,
    /// Each command with its runs, both in the order of their start.
    commands: Vec<(&'a Span, Vec<Run<'a>>)>,
    /// The most slots that were in use at once.
    peaks: HashMap<Place, usize>,
    /// The time of a replay that changes nothing.
    baseline: f64,
}

fn runs_of<'a>(command: &Span, tree: &Tree<'a>) -> Vec<Run<'a>> {
    let below = tree.descendants(command);
    let mut jobs: HashMap<&str, &Span> = HashMap::new();
    for job in below.iter().filter(|span| span.name == JOB) {
        jobs.extend(
            tree.descendants(job)
                .into_iter()
                .map(|span| (&*span.id, *job)),
        );
    }
    let mut runs = Vec::new();
    for span in below.into_iter().filter(|span| span.is_work()) {
        let outer = jobs.get(&*span.id).unwrap_or(&span);
        let waited = micros(span.number(WAITED_SECONDS).unwrap_or(0.0));
        runs.push(Run {
            span,
            asked: outer.start.saturating_sub(waited),
            done: outer.end,
        });
    }
    runs.sort_by_key(|run| run.asked);
    runs
}

fn peak(spans: &[Span], place: Place) -> usize {
    let work = spans
        .iter()
        .filter(|span| span.is_work() && Place::of(span) == place);
    let mut changes = Vec::from_iter(work.flat_map(|span| [(span.start, 1), (span.end, -1)]));
    changes.sort_unstable();
    let (mut count, mut peak) = (0_i64, 1);
    for (_, change) in changes {
        count += change;
        peak = peak.max(count);
    }
    peak as usize
}

impl<'a> Replay<'a> {
    pub fn of(build: &'a Build) -> Self {
        let tree = Tree::of(&build.spans);
        let mut commands = Vec::from_iter(
            build
                .commands()
                .map(|command| (command, runs_of(command, &tree))),
        );
        commands.sort_by_key(|(command, _)| command.start);
        let peaks = [Place::Machine, Place::Farm].map(|place| (place, peak(&build.spans, place)));
        let mut replay = Self {
            build,
            tree,
            commands,
            peaks: peaks.into(),
            baseline: 0.0,
        };
        replay.baseline = replay.seconds(&Change::default());
        replay
    }

    /// The largest value of a command's attribute, such as its slots.
    pub fn largest(&self, key: &str) -> usize {
        let values = self
            .build
            .commands()
            .filter_map(|command| command.number(key));
        values.fold(0.0, f64::max) as usize
    }

    pub fn peak(&self, place: Place) -> usize {
        self.peaks[&place]
    }

    /// The slots that the build had.
    pub fn slots(&self, place: Place) -> usize {
        match place {
            Place::Machine => self.peak(place).max(self.largest(SLOTS)),
            Place::Farm => self.peak(place),
        }
    }

    /// How much sooner the build ends with the change.
    pub fn gain(&self, change: &Change<'_>) -> f64 {
        self.baseline - self.seconds(change)
    }

    pub fn seconds(&self, change: &Change<'_>) -> f64 {
        let extent = self.build.extent();
        let mut graph = Graph::default();
        let mut commands = Ended::since(graph.add(0, None, &[]), extent.start);
        for (command, runs) in &self.commands {
            let pause = commands.advance(&mut graph, command.start);
            let after = if command.name == LINK {
                commands.all
            } else {
                commands.last
            };
            let start = graph.add(pause, None, &[after]);
            let end = if change.hits.contains(&*command.id) {
                graph.add(HIT, None, &[start])
            } else {
                let mut ended = Ended::since(start, command.start);
                for run in runs {
                    let pause = ended.advance(&mut graph, run.asked);
                    let asked = graph.add(pause, None, &[ended.all]);
                    let done = add_run(&mut graph, run.span, change, asked);
                    ended
                        .pending
                        .push(Reverse((run.done.min(command.end), done)));
                }
                let pause = ended.advance(&mut graph, command.end);
                graph.add(pause, None, &[ended.all])
            };
            commands.pending.push(Reverse((command.end, end)));
        }
        let pause = commands.advance(&mut graph, extent.end);
        graph.add(pause, None, &[commands.all]);

        let slots = [Place::Machine, Place::Farm].map(|place| (place, self.slots(place)));
        let slots: HashMap<Place, usize> = slots.into_iter().chain(change.slots).collect();
        graph.length(|place| slots[&place]) as f64 / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three compiles of 4 s start at once on one slot, and a link of 1 s follows.
    fn build() -> Build {
        let mut build = Build::default();
        build.summary.seconds = 13.0;
        for (id, name, start, waited, end) in [
            ("a", COMPILE, 0, 0, 4),
            ("b", COMPILE, 0, 4, 8),
            ("c", COMPILE, 0, 8, 12),
            ("link", LINK, 12, 0, 13),
        ] {
            let command = Span {
                id: id.into(),
                name: name.into(),
                start: start * 1_000_000,
                end: end * 1_000_000,
                ..Span::default()
            };
            let mut run = Span {
                id: format!("{id}'s run"),
                parent: id.into(),
                start: (start + waited) * 1_000_000,
                end: command.end,
                ..Span::default()
            };
            run.set(WORKER, "node").count(WAITED_SECONDS, waited as f64);
            build.spans.extend([command, run]);
        }
        build
    }

    #[test]
    fn a_replay_takes_as_long_as_the_changed_build_would() {
        let build = build();
        let replay = Replay::of(&build);
        let with_slots = |count| Change {
            slots: Some((Place::Machine, count)),
            ..Change::default()
        };
        assert_eq!(
            [1, 2, 3, 9].map(|count| replay.seconds(&with_slots(count))),
            [13.0, 9.0, 5.0, 5.0]
        );

        let last_hits = Change {
            hits: ["c"].into(),
            ..Change::default()
        };
        assert_eq!(replay.gain(&last_hits), 4.0);
        let halves = ["a's run", "b's run", "c's run"].map(|id| {
            (
                id,
                Work {
                    alone: 2.0,
                    parts: vec![1.0; 2],
                },
            )
        });
        assert_eq!(
            replay.seconds(&Change {
                work: halves.into(),
                ..with_slots(6)
            }),
            4.0
        );
    }
}
