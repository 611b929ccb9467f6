//! `kfarm run` and `kfarm trace`

use crate::{Outcome, print};
use kfarm_launcher::Settings;
use kfarm_launcher::trace::WholeBuild;
use kfarm_telemetry::{Build, History, Summary, names};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};
use tokio::signal::unix::{SignalKind, signal};

const MOST_STEPS: usize = 5;

#[derive(clap::Args)]
pub struct RunArguments {
    /// What the dashboard calls the build [default: the command]
    #[arg(long)]
    name: Option<String>,
    /// As in `ninja -C build`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// JSON, for ui.perfetto.dev or chrome://tracing
    #[value(alias = "chrome")]
    Perfetto,
    /// One page that needs no server
    Html,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the builds in the history, the latest first
    List {
        /// Print one JSON list
        #[arg(long)]
        json: bool,
    },
    /// Write a build as a Perfetto trace or a standalone page
    Export {
        /// The start of a build's id or of a batch's, or `last`
        #[arg(default_value = "last")]
        id: String,
        /// [default: html for a name that ends so, and else perfetto]
        #[arg(long)]
        format: Option<Format>,
        /// [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

/// The one to read, whatever may be written.
pub fn history(settings: &Settings) -> Outcome<History> {
    let limit = if settings.history_size == 0 { u64::MAX } else { settings.history_size };
    Ok(History::new(crate::cache::folder(settings)?, limit))
}

fn summary(build: &Build, is_kept: bool) -> Vec<String> {
    let Summary { id, compiles, hits, kernels, kernel_hits, saved_seconds, seconds, failures, .. } = &build.summary;
    if build.commands().next().is_none() {
        return vec!["nothing was compiled through kfarm".to_owned()];
    }
    let failed = if *failures > 0 { format!(", {failures} failed") } else { String::new() };
    let mut lines = vec![format!(
        "{hits} of {compiles} files and {kernel_hits} of {kernels} kernels were hits{failed}; took {seconds:.1} s, saved {saved_seconds:.1} s"
    )];
    let mut path = build.critical_path();
    let total: f64 = path.iter().map(|step| step.seconds()).sum();
    lines.extend((!path.is_empty()).then(|| {
        format!(
            "critical path: {total:.1} s in {} steps{}",
            path.len(),
            if path.len() > MOST_STEPS { ", of which the longest are:" } else { ":" }
        )
    }));
    path.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    path.truncate(MOST_STEPS);
    path.sort_by_key(|step| step.start);
    for step in path {
        let file = step.text(names::FILE).rsplit('/').next().unwrap_or_default();
        let kernel =
            step.number(names::LINE).map(|line| format!(":{line}  {}", step.text(names::KERNEL))).unwrap_or_default();
        lines.push(format!("{:>7.2} s  {:<16} {file}{kernel}", step.seconds(), step.name));
    }
    lines.extend(
        build.summary.truncated.then(|| "the build is too large to keep whole: raise KFARM_HISTORY_SIZE".to_owned()),
    );
    lines.extend(
        is_kept.then(|| format!("see it with `kfarm dashboard`, or `kfarm trace export {} -o build.html`", &id[..8])),
    );
    lines
}

impl RunArguments {
    /// A terminal sends its signals to the command too. The others are passed on.
    async fn wait(&self, command: &mut tokio::process::Command) -> Outcome<i32> {
        let [terminate, hang_up, interrupt] = [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()];
        let cannot_run = |error| format!("cannot run {}: {error}", self.command[0].display());
        // After the start, so that the command inherits a signal that is ignored, as under `nohup`.
        let mut child = command.spawn().map_err(cannot_run)?;
        let (mut terminate, mut hang_up, _interrupt) = (signal(terminate)?, signal(hang_up)?, signal(interrupt)?);
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
        loop {
            let passed = tokio::select! {
                status = child.wait() => return Ok(status.map(|status| status.code().unwrap_or(-status.signal().unwrap_or(1)))?),
                _ = terminate.recv() => Signal::TERM,
                _ = hang_up.recv() => Signal::HUP,
            };
            let _ = pid.map(|pid| kill_process(pid, passed));
        }
    }

    pub fn run(self, settings: &Settings) -> Outcome<u8> {
        let title = self.name.clone().unwrap_or_else(|| self.command.join(" ".as_ref()).display().to_string());
        let mut command = tokio::process::Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(settings.layers.for_children());
        let begun = (!WholeBuild::is_running()).then(|| WholeBuild::begin(settings, &title, None)).transpose();
        let trace = begun.unwrap_or_else(|error| {
            eprintln!("kfarm: warning: this build is not traced: {error}");
            None
        });
        command.envs(trace.iter().flat_map(WholeBuild::variables));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ended = runtime.block_on(async {
            let Some(trace) = &trace else { return self.wait(&mut command).await };
            let judged = async {
                let ended = self.wait(&mut command).await;
                let failure = (!matches!(ended, Ok(0))).then(|| "the command failed".to_owned());
                (ended, failure)
            };
            trace.around(judged).await
        });
        runtime.shutdown_background();
        let status = match ended {
            Ok(status) => status,
            Err(error) => return Ok(crate::fail(error, 127)),
        };
        for line in
            trace.and_then(|trace| trace.read()).iter().flat_map(|build| summary(build, settings.history().is_some()))
        {
            eprintln!("kfarm: {}", line.replace(char::is_control, "?"));
        }
        Ok(if status < 0 { kfarm_launcher::die_of(-status) } else { status as u8 })
    }
}

fn row(build: &Summary) -> String {
    let started =
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs((build.started as u64).min(1 << 37)));
    let Summary { id, state, compiles, hits, seconds, title, .. } = build;
    format!(
        "{}  {state:<11}  {compiles:>5}  {hits:>5}  {seconds:>7.1}  {started}  {}\n",
        &id[..8],
        title.replace(char::is_control, "?")
    )
}

impl Command {
    pub fn run(self, settings: &Settings) -> Outcome {
        let history = history(settings)?;
        let builds = kfarm_dashboard::summaries(&history);
        let (name, format, output) = match self {
            Self::Export { id, format, output } => (id, format, output.filter(|path| path.as_os_str() != "-")),
            Self::List { json } => {
                let heading = "id        state        files   hits  seconds  started               title\n".to_owned();
                print(if json {
                    serde_json::to_string_pretty(&builds)? + "\n"
                } else {
                    heading + &builds.iter().map(row).collect::<String>()
                });
                return Ok(());
            }
        };
        let is_meant = |build: &&Summary| {
            name == "last" || [&build.id].into_iter().chain(&build.batch).any(|id| id.starts_with(&name))
        };
        let unknown = || {
            format!(
                "the history has no build {name:?}\nkfarm: hint: `kfarm trace list` shows what it has, and `kfarm run -- ninja` adds one"
            )
        };
        let id = &builds.iter().find(is_meant).ok_or_else(unknown)?.id;
        let is_page =
            output.as_ref().and_then(|path| path.extension()).is_some_and(|end| end == "html" || end == "htm");
        let text = match format.unwrap_or(if is_page { Format::Html } else { Format::Perfetto }) {
            Format::Html => kfarm_dashboard::standalone_page(&history, id).ok_or_else(unknown)?,
            Format::Perfetto => {
                let stored = history.log(id).and_then(|log| log.stored()).ok_or_else(unknown)?;
                format!("{}\n", kfarm_dashboard::perfetto_trace(&Build::read(&stored)?))
            }
        };
        match output {
            Some(path) => {
                std::fs::write(&path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?
            }
            None => print(text),
        }
        Ok(())
    }
}
