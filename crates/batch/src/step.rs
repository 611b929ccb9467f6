//! Runs one task in a launcher of its own, and judges how it ended.

use crate::generated::{self, Rules};
use crate::journal::{Ending, Outcome};
use crate::summary::keep_slowest;
use crate::tasks::Task;
use kfarm_compiler::diagnostics;
use kfarm_launcher::step::StepReport;
use kfarm_process::{Finished, Limits, Runner};
use kfarm_settings::{BASE_DIR, PATIENCE, Settings, TOKEN};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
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
    String::from_utf8_lossy(&plain).into_owned()
        + if stderr.len() > MAX_DIAGNOSTICS_BYTES {
            "\n(cut short)\n"
        } else {
            ""
        }
}

impl Steps<'_> {
    async fn launch(&self, task: &Task, patience: Duration) -> Result<Finished, String> {
        task.fault.clone().map_or(Ok(()), Err)?;
        if !task.directory.is_dir() {
            return Err(format!(
                "its folder {} does not exist",
                task.directory.display()
            ));
        }
        if let Some(folder) = task.output().parent().filter(|_| task.writes_outputs) {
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

    /// Also says whether the farm served it, if that was put to the test.
    pub async fn run(
        &self,
        number: usize,
        task: Task,
        patience: Duration,
    ) -> (Outcome, Option<bool>) {
        let start = Instant::now();
        let launched = self.launch(&task, patience).await;
        let (file, architecture, seconds) = (
            self.name(&task),
            task.architecture.clone(),
            start.elapsed().as_millis() as f64 / 1e3,
        );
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
        // A stock compiler may have printed before it.
        let last_line = finished
            .stdout
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let StepReport { stats, mut kernels } =
            serde_json::from_slice(last_line).unwrap_or_default();
        outcome.diagnostics = text(&finished.stderr);
        (
            outcome.kernels,
            outcome.kernel_hits,
            outcome.time_saved_seconds,
        ) = (stats.kernels, stats.hits, stats.time_saved_seconds);
        keep_slowest(&mut kernels);
        outcome.slowest_kernels = kernels;
        let is_generated = |name: &&str| {
            [&self.home, &task.directory]
                .iter()
                .any(|folder| self.rules.will_make(folder, name))
        };
        (outcome.result, outcome.reason) = if !finished.status.success() {
            match generated::missing_file(&outcome.diagnostics).filter(is_generated) {
                Some(name) => (
                    Ending::NotGenerated,
                    Some(format!("the build has not generated {name} yet")),
                ),
                None => (
                    Ending::Failed,
                    outcome
                        .diagnostics
                        .is_empty()
                        .then(|| finished.status.to_string()),
                ),
            }
        } else if let Some(fallback) = stats
            .recent
            .last()
            .filter(|_| !stats.fallbacks.is_empty() && !task.writes_outputs)
        {
            (
                Ending::Skipped,
                Some(format!("{} [{}]", fallback.message, fallback.reason)),
            )
        } else {
            match (
                stats.compiles + stats.plain_misses - stats.source_hits,
                stats.source_hits + stats.plain_hits,
            ) {
                (0, 0) if !task.writes_outputs => (
                    Ending::Skipped,
                    Some("kfarm does not cache this command".to_owned()),
                ),
                (0, 1..) => (Ending::Hit, None),
                _ => (Ending::Compiled, None),
            }
        };
        (
            outcome,
            if stats.takeovers.is_empty() {
                (stats.farm_jobs > 0).then_some(true)
            } else {
                Some(false)
            },
        )
    }
}
