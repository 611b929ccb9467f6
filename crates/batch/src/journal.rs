//! What became of each task, one line each. A later line for a task replaces an earlier one.

use crate::text::{brief, printable};
use crate::{Batch, Error};
use fs_err::File;
use kfarm_launcher::batch_task::KernelTime;
use kfarm_telemetry::OrLog;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The cache had the object.
    Hit,
    Compiled,
    /// kfarm does not cache such a command, and no output was asked for.
    Skipped,
    /// The task needs a file that the build makes, and has not made yet.
    NotGenerated,
    #[default]
    Failed,
}

impl Ending {
    /// Whether a retry runs the task again.
    pub fn is_open(self) -> bool {
        matches!(self, Self::NotGenerated | Self::Failed)
    }
}

/// The field names are those of `kfarm batch logs --json` and of the stored journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// The task's position in the batch.
    pub task: usize,
    /// The index of its entry in the database.
    pub entry: usize,
    /// The source file. It is empty for a bad entry.
    pub file: String,
    pub architecture: Option<String>,
    pub result: Ending,
    /// Why the task was skipped or failed, where the diagnostics do not say.
    pub reason: Option<String>,
    pub diagnostics: String,
    pub seconds: f64,
    pub time_saved_seconds: f64,
    pub kernels: u64,
    pub kernel_hits: u64,
    pub slowest_kernels: Vec<KernelTime>,
}

impl Outcome {
    pub(crate) fn subject(&self) -> String {
        let name = if self.file.is_empty() {
            format!("entry {}", self.entry)
        } else {
            self.file.replace('\n', "?")
        };
        match &self.architecture {
            Some(architecture) => format!("{name} [{architecture}]"),
            None => name,
        }
    }

    /// One line, without the diagnostics.
    pub(crate) fn headline(&self) -> String {
        let word = match self.result {
            Ending::Hit => "hit",
            Ending::Compiled => "compiled",
            Ending::Skipped => "skipped",
            Ending::NotGenerated => "not generated",
            Ending::Failed => "FAILED",
        };
        let detail = match &self.reason {
            Some(reason) => format!(": {reason}"),
            None if self.result == Ending::Compiled => format!(" in {}", brief(self.seconds)),
            None => String::new(),
        };
        printable(&format!("{word} {}{detail}", self.subject()))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.headline())?;
        printable(&self.diagnostics)
            .lines()
            .try_for_each(|line| writeln!(out, "    {line}"))
    }
}

pub(crate) struct Writer(File);

impl Writer {
    pub fn open(batch: &Batch) -> Result<Self, Error> {
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(batch.journal())?;
        // Ends any line that the last run left unfinished.
        file.write_all(b"\n")?;
        Ok(Self(file))
    }

    pub fn add(&mut self, outcome: &Outcome) -> std::io::Result<()> {
        self.0
            .write_all((serde_json::to_string(outcome)? + "\n").as_bytes())
    }
}

impl Batch {
    /// The whole lines from `offset` on, each with where it starts and ends. The file is opened
    /// anew, which makes NFS show what another machine has written.
    pub(crate) fn lines_from(
        &self,
        mut offset: u64,
    ) -> impl Iterator<Item = (std::ops::Range<u64>, Outcome)> + use<> {
        let file = File::open(self.journal())
            .and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
        let mut reader = file.or_log("cannot open the journal").map(BufReader::new);
        let tasks = self.request.tasks;
        let lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            let start = offset;
            offset += reader
                .as_mut()?
                .read_until(b'\n', &mut line)
                .or_log("cannot read the journal")? as u64;
            if line.ends_with(b"\n") {
                Some((start..offset, line))
            } else {
                None
            }
        });
        let outcomes = lines
            .filter(|(_, line)| line != b"\n")
            .filter_map(|(place, line)| {
                let outcome: Outcome =
                    serde_json::from_slice(&line).or_log("skipping a line of the journal")?;
                Some((place, outcome))
            });
        outcomes.filter(move |(_, outcome)| outcome.task < tasks)
    }

    /// Where each task's last line starts, and how that ended.
    pub(crate) fn latest(&self) -> Vec<Option<(u64, Ending)>> {
        let mut latest = vec![None; self.request.tasks];
        for (place, outcome) in self.lines_from(0) {
            latest[outcome.task] = Some((place.start, outcome.result));
        }
        latest
    }

    /// Each task's last outcome, in the order in which they came.
    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> + use<> {
        let latest = self.latest();
        let lines = self.lines_from(0);
        lines
            .filter(move |(place, at)| {
                latest[at.task].is_some_and(|(start, _)| start == place.start)
            })
            .map(|line| line.1)
    }
}
