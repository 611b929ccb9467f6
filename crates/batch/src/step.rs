//! Runs one task in a launcher of its own, and judges how it ended.

use crate::generated::{self, Rules};
use crate::journal::{Ending, Outcome};
use crate::summary::keep_slowest;
use crate::tasks::Task;
use kfarm_compiler::diagnostics;
use kfarm_launcher::batch_task::StepReport;
use kfarm_process::{Finished, Limits, Runner};
use kfarm_settings::{BASE_DIR, PATIENCE, Settings, TOKEN};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::stats::Stats;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use tokio::process::Command;

const MAX_DIAGNOSTICS_BYTES: usize = 256 << 10;

pub(crate) struct Steps<'a> {
    pub settings: &'a Settings,
    pub kfarm: PathBuf,
    /// The database's folder.
    pub home: PathBuf,
    pub rules: Rules,
    /// What makes each launcher part of the batch's trace.
    pub variables: Vec<(&'static str, OsString)>,
}

fn text(stderr: &[u8]) -> String {
    let plain = diagnostics::without_colour(&stderr[..stderr.len().min(MAX_DIAGNOSTICS_BYTES)]);
    let mut text = String::from_utf8_lossy(&plain).into_owned();
    if stderr.len() > MAX_DIAGNOSTICS_BYTES {
        text += "\n(cut short)\n";
    }
    text
}

/// How a task ended whose launcher succeeded, and why if it was skipped.
fn judge_success(task: &Task, stats: &Stats) -> (Ending, Option<String>) {
    if !stats.fallbacks.is_empty()
        && !task.writes_outputs
        && let Some(fallback) = stats.recent.last()
    {
        return (
            Ending::Skipped,
            Some(format!("{} [{}]", fallback.message, fallback.reason)),
        );
    }
    let misses = stats.compiles + stats.plain_misses - stats.source_hits;
    let hits = stats.source_hits + stats.plain_hits;
    match (misses, hits) {
        (0, 0) if !task.writes_outputs => (
            Ending::Skipped,
            Some("kfarm can run this command only with --write-outputs".to_owned()),
        ),
        (0, 1..) => (Ending::Hit, None),
        _ => (Ending::Compiled, None),
    }
}

/// Whether the farm served a launcher, or `None` if the launcher did not need it.
fn was_served_by_farm(stats: &Stats) -> Option<bool> {
    if !stats.takeovers.is_empty() {
        Some(false)
    } else if stats.farm_jobs > 0 {
        Some(true)
    } else {
        None
    }
}

impl Steps<'_> {
    async fn launch(&self, task: &Task, patience: Duration) -> Result<Finished, String> {
        if let Some(fault) = &task.fault {
            return Err(fault.clone());
        }
        if !task.directory.is_dir() {
            return Err(format!(
                "its folder {} does not exist",
                task.directory.display()
            ));
        }
        if task.writes_outputs
            && let Some(folder) = task.output().parent()
        {
            std::fs::create_dir_all(folder)
                .map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
        }
        let mut command = Command::new(&self.kfarm);
        command
            .args(["batch", "step"])
            .args(task.writes_outputs.then_some("--write-outputs"))
            .arg("--");
        // As in a shell, where clang takes the working folder's spelling from this.
        command
            .args(&task.arguments)
            .current_dir(&task.directory)
            .env("PWD", &task.directory);
        let layers = &self.settings.layers;
        command
            .envs(layers.for_children())
            .envs(layers.get(&TOKEN).map(|token| (TOKEN.name, &token.text)));
        command
            .envs(self.variables.clone())
            .env(PATIENCE.name, format!("{}ms", patience.as_millis()));
        Runner::new(Limits::NONE)
            .capture("the launcher", &mut command)
            .await
            .map_err(|failure| failure.message)
    }

    /// The source's name for people.
    fn name(&self, task: &Task) -> String {
        let path = task.directory.join(&task.file);
        let base = self
            .settings
            .layers
            .get(&BASE_DIR)
            .map(|base| PathBuf::from(&base.text));
        let folders = [
            std::env::current_dir().ok(),
            base,
            self.home.parent().map(Path::to_owned),
        ];
        let short = folders
            .iter()
            .flatten()
            .find_map(|folder| path.strip_prefix(folder).ok());
        short
            .filter(|_| Path::new(&task.file).is_absolute())
            .map_or(task.file.clone(), |path| path.display().to_string())
    }

    /// How a task ended whose launcher failed, and why if the diagnostics do not say.
    fn judge_failure(
        &self,
        task: &Task,
        status: ExitStatus,
        diagnostics: &str,
    ) -> (Ending, Option<String>) {
        if let Some(name) = generated::missing_file(diagnostics)
            && (self.rules.will_make(&self.home, name)
                || self.rules.will_make(&task.directory, name))
        {
            return (
                Ending::NotGenerated,
                Some(format!("the build has not generated {name} yet")),
            );
        }
        if diagnostics.is_empty() {
            return (Ending::Failed, Some(status.to_string()));
        }
        (Ending::Failed, None)
    }

    /// Runs a task. Also returns whether the farm served it, if it needed the farm.
    pub async fn run(
        &self,
        number: usize,
        task: Task,
        patience: Duration,
    ) -> (Outcome, Option<bool>) {
        let start = Instant::now();
        let launched = self.launch(&task, patience).await;
        let file = self.name(&task);
        let architecture = task.architecture.clone();
        let seconds = start.elapsed().as_millis() as f64 / 1e3;
        let mut outcome = Outcome {
            task: number,
            entry: task.entry,
            file,
            architecture,
            seconds,
            ..Outcome::default()
        };
        let finished = match launched {
            Ok(finished) => finished,
            Err(reason) => {
                return (
                    Outcome {
                        reason: Some(reason),
                        ..outcome
                    },
                    None,
                );
            }
        };
        // A stock compiler may have printed before the report.
        let last_line = finished
            .stdout
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let StepReport { stats, mut kernels } = serde_json::from_slice(last_line)
            .or_log("a launcher gave no report")
            .unwrap_or_default();
        outcome.diagnostics = text(&finished.stderr);
        outcome.kernels = stats.kernels;
        outcome.kernel_hits = stats.hits;
        outcome.time_saved_seconds = stats.time_saved_seconds;
        keep_slowest(&mut kernels);
        outcome.slowest_kernels = kernels;
        (outcome.result, outcome.reason) = if finished.status.success() {
            judge_success(&task, &stats)
        } else {
            self.judge_failure(&task, finished.status, &outcome.diagnostics)
        };
        (outcome, was_served_by_farm(&stats))
    }
}
