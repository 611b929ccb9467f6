//! One round: each tool, with an empty cache, goes through every case of a workload.

use crate::failure::Result;
use crate::program::program;
use crate::tools::{Cache, Machine, Time, Tool, time};
use crate::workloads::Workload;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Case {
    Cold,
    ColdLink,
    Repeat,
    Checkout,
    Edit,
    Relink,
    AddedLine,
}

#[derive(Default)]
pub struct Round {
    pub times: BTreeMap<(Case, Tool), Time>,
    /// For an edit: the frontends, then the longer of the host backend and the piece.
    pub floor: Option<f64>,
    /// What `kfarm kernels --json` says of the cold build, and the size of its device code.
    pub code: BTreeMap<Tool, (Value, usize)>,
}

impl Round {
    pub fn time(&self, case: Case, tool: Tool) -> Option<Time> {
        self.times.get(&(case, tool)).copied()
    }
}

/// Puts the file back when it is dropped.
struct Edited {
    path: PathBuf,
    original: String,
}

impl Edited {
    fn change(&self, text: &str, digits: &str) -> Result {
        let changed = self.original.replacen(text, &format!("{text}{digits}"), 1);
        if changed == self.original {
            Err(format!("{} lacks {text}", self.path.display()).into())
        } else {
            Ok(fs::write(&self.path, changed)?)
        }
    }
}

impl Drop for Edited {
    fn drop(&mut self) {
        let _ = fs::write(&self.path, &self.original);
    }
}

pub fn checkout(workload: &Workload) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    workload
        .files
        .iter()
        .try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    fs::write(folder.path().join("build.ninja"), workload.ninja_file()?)?;
    Ok(folder)
}

/// No cache keeps the result of a file that is brand new.
pub fn settle() {
    std::thread::sleep(std::time::Duration::from_millis(1100));
}

fn kfarm_json(cache: &Cache, top: &Path, words: &[&str]) -> Result<Value> {
    Ok(serde_json::from_slice(
        &cache.command(&program(), top).args(words).output()?.stdout,
    )?)
}

fn device_code(cache: &Cache, top: &Path, is_linked: bool) -> Result<(Value, usize)> {
    let files: Vec<PathBuf> = if is_linked {
        vec![top.join("program")]
    } else {
        fs::read_dir(top.join("out"))?
            .flatten()
            .map(|entry| entry.path())
            .collect()
    };
    let mut bytes = 0;
    for file in files
        .iter()
        .filter(|file| file.extension().is_none_or(|end| end == "o"))
    {
        for contents in
            kfarm_image::contents(fs::File::open(file)?, kfarm_image::Models::OfTheWrapper)?
        {
            if let kfarm_image::Contents::Object { images, .. } = contents {
                bytes += images.iter().map(|image| image.bytes.len()).sum::<usize>();
            }
        }
    }
    Ok((
        kfarm_json(
            cache,
            top,
            &[
                "kernels",
                if is_linked { "program" } else { "out" },
                "--json",
            ],
        )?,
        bytes,
    ))
}

/// From another edit on one slot, where no stage slows another down.
fn floor(cache: &Cache, top: &Path) -> Result<f64> {
    time(
        cache
            .command(&program(), top)
            .args(["--slots=1", "run", "ninja", "objects"]),
    )?;
    let trace = kfarm_json(cache, top, &["trace", "export"])?;
    let events = trace["traceEvents"]
        .as_array()
        .ok_or("the trace has no events")?;
    let frontends = longest(events, "host frontend") + longest(events, "device frontend");
    Ok(frontends + longest(events, "host backend").max(longest(events, "piece")))
}

/// The seconds of a stage's longest run in a trace.
fn longest(events: &[Value], stage: &str) -> f64 {
    let microseconds = events
        .iter()
        .filter(|event| event["pid"] != 1 && event["cat"] == stage)
        .filter_map(|event| event["dur"].as_f64());
    microseconds.fold(0.0, f64::max) / 1e6
}

/// One tool's turn in a round.
struct Turn<'a> {
    machine: &'a Machine,
    cache: &'a Cache,
    round: &'a mut Round,
}

impl Turn<'_> {
    fn build(&mut self, case: Case, top: &Path, target: &str) -> Result {
        let jobs = format!("-j{}", self.machine.cores);
        let taken = time(self.cache.command("ninja", top).args([&jobs, target]))?;
        self.round.times.insert((case, self.cache.tool), taken);
        Ok(())
    }
}

/// The ninja file lists no inputs, so the objects that depend on an edited file must be removed.
fn remove_dependents(workload: &Workload, top: &Path, file: &Path) -> Result {
    let name = file.file_name().unwrap_or_default();
    for (_, _, object) in &workload.compiles {
        let object = top.join("out").join(object);
        let depfile = fs::read_to_string(object.with_extension("o.d"))?;
        if depfile
            .split_whitespace()
            .any(|word| Path::new(word).ends_with(name))
        {
            fs::remove_file(object)?;
        }
    }
    Ok(())
}

fn cases(machine: &Machine, workload: &Workload, tool: Tool, round: &mut Round) -> Result {
    let cache = Cache::new(tool)?;
    let mut turn = Turn {
        machine,
        cache: &cache,
        round,
    };
    let first = checkout(workload)?;
    let second = checkout(workload)?;
    let top = first.path();
    // The two caches do not handle links, and their code is stock's.
    let is_compared = matches!(tool, Tool::Stock | Tool::Kfarm);
    let links = workload.link.is_some() && is_compared;

    settle();
    turn.build(Case::Cold, top, "objects")?;
    if links {
        turn.build(Case::ColdLink, top, "program")?;
    }
    if is_compared {
        turn.round
            .code
            .insert(tool, device_code(&cache, top, links)?);
    }
    if tool != Tool::Stock {
        fs::remove_dir_all(top.join("out"))?;
        turn.build(Case::Repeat, top, "objects")?;
        if workload.compiles.len() > 1 {
            turn.build(Case::Checkout, second.path(), "objects")?;
        }
    }

    let Some((file, text)) = &workload.edit else {
        return Ok(());
    };
    let edited = Edited {
        original: fs::read_to_string(top.join(file))?,
        path: top.join(file),
    };
    edited.change(text, "1")?;
    remove_dependents(workload, top, file)?;
    settle();
    turn.build(Case::Edit, top, "objects")?;
    if links {
        turn.build(Case::Relink, top, "program")?;
    }
    if workload.name.ends_with("-g") {
        fs::write(
            &edited.path,
            format!("// One more line.\n{}", fs::read_to_string(&edited.path)?),
        )?;
        remove_dependents(workload, top, file)?;
        settle();
        turn.build(Case::AddedLine, top, "objects")?;
    }
    if tool == Tool::Kfarm {
        edited.change(text, "2")?;
        remove_dependents(workload, top, file)?;
        settle();
        turn.round.floor = Some(floor(&cache, top)?);
    }
    Ok(())
}

pub fn round(machine: &Machine, workload: &Workload, tools: &[Tool]) -> Result<Round> {
    let mut round = Round::default();
    tools
        .iter()
        .try_for_each(|&tool| cases(machine, workload, tool, &mut round))?;
    Ok(round)
}
