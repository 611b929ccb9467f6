//! Changes a project at random, and compares kfarm's outputs with the stock compiler's after each change.
//! The tests run a few hundred steps, and the benchmark many more.

use super::changes::{Conditions, change_of_files};
use super::projects::Project;
use bstr::ByteSlice;
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process_group};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SET_UP: &str = r#"mkdir modules; echo -DWORD=0 -Iz > flags.rsp
printf '%s\n' '*cpp:' '+ -I%:getenv(SITE_ROOT /.)' '' > site.specs
printf '%s\n' '#!/bin/sh' 'compiler=$1; shift; exec $compiler -DSITE=$CI_SITE "$@"' > wrapper; chmod +x wrapper
cp -a . ../two"#;

/// What a build gave.
#[derive(Debug, PartialEq)]
struct Outcome {
    status: Option<i32>,
    messages: Vec<String>,
    /// Each output's marks, and a checksum of its bytes where those count.
    outputs: Vec<Option<(BTreeSet<String>, u64)>>,
    /// Clang may list one file twice, and kfarm lists it once.
    depfile: BTreeSet<String>,
}

struct Run<'a> {
    shell: &'a dyn Fn(&str) -> Command,
    tree: &'a Path,
    project: &'a Project,
    random: Rng,
    conditions: Conditions,
}

fn marks(contents: &[u8]) -> BTreeSet<String> {
    let mark = |at: usize| {
        contents[at..]
            .iter()
            .take_while(|byte| byte.is_ascii_graphic())
    };
    let starts = contents.find_iter("MARK_");
    starts
        .map(|at| mark(at).map(|&byte| byte as char).collect())
        .collect()
}

fn checksum(contents: &[u8]) -> u64 {
    use std::hash::{DefaultHasher, Hasher};
    let mut hasher = DefaultHasher::new();
    hasher.write(contents);
    hasher.finish()
}

impl Run<'_> {
    fn folder(&self) -> PathBuf {
        self.tree.join(self.conditions.checkout)
    }

    fn start(&self, script: &str) -> Result<Child> {
        let mut command = (self.shell)(&format!(
            "cd '{}'; set +e; {script}",
            self.folder().display()
        ));
        let command = command
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(command.spawn()?)
    }

    fn start_build(&self, launcher: &str) -> Result<Child> {
        for output in self.project.outputs.iter().chain(&["a.d"]) {
            // A module stays, since a compiler compares it with the new one.
            let path = self.folder().join(output);
            if path.exists() && !output.ends_with(".mod") {
                fs::remove_file(path)?;
            }
        }
        self.start(&self.conditions.build(self.project, launcher))
    }

    fn outcome(&self, build: Child) -> Result<Outcome> {
        let ended = build.wait_with_output()?;
        let folder = self.folder();
        let is_exact = self.project.is_exact && !self.conditions.has_base;
        let mut messages: Vec<String> = ended
            .stderr
            .lines()
            .map(|line| line.to_str_lossy().into())
            .collect();
        if !is_exact {
            // Paths are relative under a base folder, and kfarm shows a warning of several passes once.
            let texts = messages
                .iter()
                .filter_map(|line| line.split_once("warning: ").or(line.split_once("error: ")));
            let kinds =
                texts.map(|(_, text)| text.replace(|sign: char| !sign.is_alphabetic(), " "));
            messages = BTreeSet::from_iter(
                kinds.filter_map(|text| Some(text.split(' ').next_back()?.to_owned())),
            )
            .into_iter()
            .collect();
        }
        let outputs = self.project.outputs.iter().map(|name| {
            let contents = fs::read(folder.join(name)).ok()?;
            Some((
                marks(&contents),
                if is_exact { checksum(&contents) } else { 0 },
            ))
        });
        let depfile = fs::read_to_string(folder.join("a.d")).unwrap_or_default();
        // kfarm lists the headers of every pass, and so more of clang's own.
        let listed = depfile
            .split_whitespace()
            .filter(|word| *word != "\\" && !word.starts_with("/usr"));
        Ok(Outcome {
            status: ended.status.code(),
            messages,
            outputs: outputs.collect(),
            depfile: listed.map(str::to_owned).collect(),
        })
    }

    /// Builds through kfarm while something gets in the way. Returns the outcome if that must still be
    /// right. In any case the next build must be.
    fn disturbed_build(&mut self, usual_time: Duration) -> Result<Option<Outcome>> {
        let mut build = self.start_build("kfarm")?;
        let group = Pid::from_child(&build);
        let send = |signal| _ = kill_process_group(group, signal);
        sleep(usual_time.mul_f32(self.random.f32()));
        let other = match self.random.usize(..8) {
            0 => {
                send(Signal::STOP);
                sleep(Duration::from_millis(5));
                send(Signal::CONT);
                return Ok(Some(self.outcome(build)?));
            }
            1 => {
                while build.try_wait()?.is_none() {
                    send(Signal::CHILD);
                    sleep(Duration::from_micros(200));
                }
                return Ok(Some(self.outcome(build)?));
            }
            2 | 3 => {
                send(
                    [Signal::USR1, Signal::INT, Signal::TERM, Signal::KILL][self.random.usize(..4)],
                );
                String::new()
            }
            4 => format!("rm -f {}", self.project.outputs.join(" ")),
            5 => change_of_files(&mut self.random, self.project),
            overlap => {
                let other = self
                    .conditions
                    .with_other_flags(&mut self.random, self.project);
                other.build(self.project, if overlap == 6 { "kfarm" } else { "" })
            }
        };
        self.start(&other)?.wait_with_output()?;
        build.wait_with_output()?;
        Ok(None)
    }

    /// Returns how long the build through kfarm took.
    fn step(&mut self, usual_time: Duration) -> Result<Duration> {
        let folder = self.folder();
        let command = self.conditions.change(&mut self.random, self.project);
        if !command.is_empty() {
            (self.shell)(&format!("cd '{}'; set +e; {command}", folder.display())).output()?;
        }
        let mut ours = Vec::new();
        if self.random.usize(..8) == 0 {
            ours.extend(self.disturbed_build(usual_time)?);
        }
        let start = Instant::now();
        ours.push(self.outcome(self.start_build("kfarm")?)?);
        let took = start.elapsed();
        let theirs = self.outcome(self.start_build("")?)?;
        match ours.into_iter().find(|ours| *ours != theirs) {
            None => Ok(took),
            Some(ours) => Err(format!(
                "after `{command}`, with {:?}\nkfarm: {ours:?}\nstock: {theirs:?}",
                self.conditions
            )
            .into()),
        }
    }
}

/// Returns how many compiles were hits, and fails if none was. `shell` must give each script a cache of
/// this run's own, `kfarm` on `PATH`, and the variables `CLANG`, `NVCC` and `GPU`.
pub fn run(
    shell: &dyn Fn(&str) -> Command,
    tree: &Path,
    project: &Project,
    seed: u64,
    steps: usize,
) -> Result<u64> {
    let mut run = Run {
        shell,
        tree,
        project,
        random: Rng::with_seed(seed),
        conditions: Conditions::new(),
    };
    for (name, text) in project.files {
        let path = run.folder().join(name);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    run.start(SET_UP)?.wait_with_output()?;
    let mut longest = Duration::ZERO;
    for step in 0..steps {
        let took = run
            .step(longest)
            .map_err(|error| format!("{}, seed {seed}, step {step}: {error}", project.name))?;
        longest = took.max(longest.mul_f32(0.8));
    }
    let stats: serde_json::Value =
        serde_json::from_slice(&shell("kfarm stats --json").output()?.stdout)?;
    let hits = stats["file_hits"].as_u64().filter(|&hits| hits > 0);
    Ok(hits.ok_or(format!("{}, seed {seed}: no hit in {stats}", project.name))?)
}
