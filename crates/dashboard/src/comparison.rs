//! What differs between two builds: the time of each stage, the files that missed, and the kernels.
//!
//! The builds may be of two checkouts. So a command is known by its folder below the build's, its
//! output, and its source's name.

use crate::commands::{base_name, causes};
use crate::kernels::{self, Figures, Kernels};
use kfarm_proto::Span;
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Build, Summary};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// A file that hit both times is listed only if its time differs by this much.
const LEAST_SECONDS: f64 = 0.1;
/// The text has only so many files.
const MAX_FILES: usize = 20;

#[derive(Serialize)]
pub struct Comparison {
    before: Summary,
    after: Summary,
    /// The largest difference on the critical path comes first.
    stages: Vec<Stage>,
    /// The largest difference in time comes first.
    files: Vec<File>,
    kernels: Vec<Kernel>,
}

/// Each pair is of the seconds before and after.
#[derive(Default, Serialize)]
struct Stage {
    name: String,
    on_path: [f64; 2],
    work: [f64; 2],
}

#[derive(Default, Serialize)]
struct File {
    file: String,
    output: String,
    /// Before and after. A build that lacks the command has `None`.
    seconds: [Option<f64>; 2],
    cache: [Option<String>; 2],
    /// Why it missed in the later of the two builds that it missed in.
    causes: Vec<String>,
}

#[derive(Serialize)]
struct Kernel {
    file: String,
    line: f64,
    kernel: String,
    architecture: String,
    before: Figures,
    after: Figures,
}

fn key(build: &Build, folder: &str, output: &str, file: &str) -> [String; 3] {
    let below = |path: &str| {
        path.strip_prefix(&build.summary.folder)
            .unwrap_or(path)
            .to_owned()
    };
    [below(folder), below(output), base_name(file).to_owned()]
}

fn stages(builds: [&Build; 2]) -> Vec<Stage> {
    let mut by_name: BTreeMap<String, Stage> = BTreeMap::new();
    for (side, build) in builds.into_iter().enumerate() {
        for step in build.critical_path() {
            by_name.entry(step.name.clone()).or_default().on_path[side] += step.seconds();
        }
        for work in build.spans.iter().filter(|span| span.is_work()) {
            by_name.entry(work.name.clone()).or_default().work[side] += work.seconds();
        }
    }
    let mut stages = Vec::from_iter(
        by_name
            .into_iter()
            .map(|(name, stage)| Stage { name, ..stage }),
    );
    let difference = |stage: &Stage| (stage.on_path[1] - stage.on_path[0]).abs();
    stages.sort_by(|a, b| difference(b).total_cmp(&difference(a)));
    stages
}

impl File {
    fn add(&mut self, side: usize, command: &Span) {
        self.file = command.text(FILE).to_owned();
        self.output = command.text(OUTPUT).to_owned();
        *self.seconds[side].get_or_insert(0.0) += command.seconds();
        let outcome = command.texts.get(CACHE).unwrap_or(&command.name);
        self.cache[side] = Some(outcome.clone());
        if outcome == "miss" {
            self.causes = causes(command).into_iter().map(str::to_owned).collect();
        }
    }

    fn difference(&self) -> f64 {
        (self.seconds[1].unwrap_or(0.0) - self.seconds[0].unwrap_or(0.0)).abs()
    }
}

fn files(builds: [&Build; 2]) -> Vec<File> {
    let mut by_key: BTreeMap<[String; 3], File> = BTreeMap::new();
    for (side, build) in builds.into_iter().enumerate() {
        for command in build.commands() {
            let key = key(
                build,
                command.text(FOLDER),
                command.text(OUTPUT),
                command.text(FILE),
            );
            by_key.entry(key).or_default().add(side, command);
        }
    }
    let mut files = Vec::from_iter(by_key.into_values());
    files.retain(|file| {
        file.difference() >= LEAST_SECONDS
            || file.cache.iter().flatten().any(|cache| cache == "miss")
    });
    files.sort_by(|a, b| b.difference().total_cmp(&a.difference()));
    files
}

/// Kernels of builds in this one's folder, under identities that hold in any checkout. Of two with one identity, the
/// first counts.
fn portable_kernels(build: &Build, earlier: &[&Kernels]) -> Kernels {
    let mut portable = Kernels::new();
    let own = kernels::of(build);
    let of_earlier = earlier.iter().copied().flatten();
    for (identity, copies) in own.iter().chain(
        of_earlier.filter(|(identity, _)| identity.folder.starts_with(&build.summary.folder)),
    ) {
        let mut identity = identity.clone();
        [identity.folder, identity.output, identity.file] =
            key(build, &identity.folder, &identity.output, &identity.file);
        portable.entry(identity).or_insert_with(|| copies.clone());
    }
    portable
}

fn changed_kernels([before, after]: [&Build; 2], earlier: &[&Kernels]) -> Vec<Kernel> {
    let (before, after) = (
        portable_kernels(before, earlier),
        portable_kernels(after, &[]),
    );
    let mut changed = Vec::new();
    for row in kernels::rows(&after, &[&before]) {
        let Some(before) = row.previous else { continue };
        let kernel = Kernel {
            file: row.identity.file.clone(),
            line: row.now.line,
            kernel: row.identity.kernel.clone(),
            architecture: row.identity.architecture.clone(),
            before: before.clone(),
            after: row.now.figures.clone(),
        };
        if !kernel.changes().is_empty() {
            changed.push(kernel);
        }
    }
    changed
}

impl Kernel {
    fn changes(&self) -> Vec<String> {
        let [before, after] = [&self.before, &self.after].map(|figures| {
            [
                ("registers", figures.registers),
                ("SGPRs", figures.scalar_registers),
                ("spills", figures.spill_bytes),
                ("stack", figures.stack_bytes),
                ("shared", figures.shared_bytes),
                ("occupancy", figures.occupancy),
            ]
        });
        let mut changes = Vec::new();
        for ((name, before), (_, after)) in before.into_iter().zip(after) {
            if let (Some(before), Some(after)) = (before, after)
                && before != after
            {
                changes.push(format!("{name} {before} -> {after}"));
            }
        }
        changes
    }
}

impl Comparison {
    /// A build has only the kernels that it compiled. `earlier` has the others, from the latest build before `before` on.
    pub(crate) fn of(before: &Build, after: &Build, earlier: &[&Kernels]) -> Self {
        Self {
            before: before.summary.clone(),
            after: after.summary.clone(),
            stages: stages([before, after]),
            files: files([before, after]),
            kernels: changed_kernels([before, after], earlier),
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (side, build) in [("before", &self.before), ("after", &self.after)] {
            let Summary {
                id, seconds, title, ..
            } = build;
            lines.push(format!("{side:<6}  {}  {seconds:.1} s  {title}", &id[..8]));
        }
        lines.extend(["", "critical path, s    all work, s       stage"].map(str::to_owned));
        for stage in &self.stages {
            let [on_path, work] = [stage.on_path, stage.work]
                .map(|[before, after]| format!("{before:6.1} -> {after:<6.1}"));
            lines.push(format!("{on_path}  {work}    {}", stage.name));
        }
        lines.extend([
            String::new(),
            format!(
                "files that missed, or whose time differs: {}",
                self.files.len()
            ),
        ]);
        for file in self.files.iter().take(MAX_FILES) {
            let [before, after] =
                [0, 1].map(|side| match (&file.cache[side], file.seconds[side]) {
                    (Some(cache), Some(seconds)) => format!("{cache} in {seconds:.1} s"),
                    _ => "not built".to_owned(),
                });
            lines.push(format!("  {}: {before} -> {after}", file.file));
            lines.extend(file.causes.iter().map(|cause| format!("    {cause}")));
        }
        if self.files.len() > MAX_FILES {
            lines.push("  --json has the others".to_owned());
        }
        lines.extend([
            String::new(),
            format!("kernels that changed: {}", self.kernels.len()),
        ]);
        for kernel in &self.kernels {
            let name = format!(
                "{} {}",
                kfarm_telemetry::names::place(&kernel.file, kernel.line),
                kernel.kernel
            );
            let changes = kernel.changes().join(", ");
            lines.push(format!("  {name} on {}: {changes}", kernel.architecture));
        }
        lines
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.lines() {
            // A file's name must not be able to drive the terminal.
            writeln!(out, "{}", line.replace(char::is_control, "?"))?;
        }
        Ok(())
    }
}
