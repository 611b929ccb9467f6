//! `kfarm run`

use crate::output::Outcome;
use kfarm_launcher::trace::WholeBuild;
use kfarm_settings::Settings;
use kfarm_telemetry::OrLog;
use kfarm_telemetry::{Build, Summary, names};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use tokio::signal::unix::{SignalKind, signal};

const MAX_STEPS: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// What the dashboard calls the build [default: the command]
    #[arg(long)]
    name: Option<String>,
    /// As in `ninja -C build`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn summary(build: &Build, is_kept: bool) -> Vec<String> {
    if build.commands().next().is_none() {
        return vec!["nothing was compiled through kfarm".to_owned()];
    }
    let Summary {
        id,
        hits,
        misses,
        remote_hits,
        kernels,
        kernel_hits,
        saved_seconds,
        seconds,
        failures,
        ..
    } = &build.summary;
    let failed = if *failures > 0 {
        format!(", {failures} failed")
    } else {
        String::new()
    };
    let from_afar = if *remote_hits > 0 {
        format!(", {remote_hits} of the files from a farm or a shared store")
    } else {
        String::new()
    };
    let files = hits + misses;
    let mut lines = vec![format!(
        "{hits} of {files} files and {kernel_hits} of {kernels} kernels were hits{from_afar}{failed}; \
         took {seconds:.1} s, saved {saved_seconds:.1} s"
    )];
    lines.extend(critical_path(build));
    if build.summary.truncated {
        lines.push("the build is too large to keep whole: raise KFARM_HISTORY_SIZE".to_owned());
    }
    if is_kept {
        lines.push(format!(
            "see it with `kfarm dashboard`, `kfarm advise`, or `kfarm trace export {} -o build.html`",
            &id[..8]
        ));
    }
    lines
}

/// A heading, and a line for each of the longest steps.
fn critical_path(build: &Build) -> Vec<String> {
    let mut path = build.critical_path();
    if path.is_empty() {
        return Vec::new();
    }
    let total: f64 = path.iter().map(|step| step.seconds()).sum();
    let ending = if path.len() > MAX_STEPS {
        ", of which the longest are:"
    } else {
        ":"
    };
    let mut lines = vec![format!(
        "critical path: {total:.1} s in {} steps{ending}",
        path.len()
    )];
    path.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    path.truncate(MAX_STEPS);
    path.sort_by_key(|step| step.start);
    for step in path {
        let file = step
            .text(names::FILE)
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let place = names::place(file, step.number(names::LINE).unwrap_or(0.0));
        let line = format!(
            "{:>7.2} s  {:<16} {place}  {}",
            step.seconds(),
            step.name,
            step.text(names::KERNEL)
        );
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// Returns `None` inside another `kfarm run`, whose trace then has this build.
fn begin_trace<'a>(settings: &'a Settings, title: &str) -> Option<WholeBuild<'a>> {
    if WholeBuild::is_running() {
        return None;
    }
    match WholeBuild::begin(settings, title, None) {
        Ok(trace) => Some(trace),
        Err(error) => {
            eprintln!("kfarm: warning: this build is not traced: {error}");
            None
        }
    }
}

struct Ended {
    status: ExitStatus,
    /// A build tool that is told to stop may exit with any status.
    was_signalled: bool,
}

impl Ended {
    fn failure(&self) -> Option<String> {
        if self.status.success() {
            None
        } else if self.was_signalled || self.status.signal() == Some(Signal::INT.as_raw()) {
            Some(names::CANCELLED.to_owned())
        } else {
            Some(format!("the command failed ({})", self.status))
        }
    }
}

impl Arguments {
    /// Ctrl-C reaches the command by itself, and other signals are passed on.
    async fn wait(&self, command: &mut tokio::process::Command) -> Outcome<Ended> {
        let mut child = command
            .spawn()
            .map_err(|error| format!("cannot run {}: {error}", self.command[0].display()))?;
        // Signals are caught only now, so that the command inherits one that is ignored, as under
        // `nohup`.
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
        let mut was_signalled = false;
        loop {
            let passed = tokio::select! {
                biased;
                _ = interrupt.recv() => None,
                _ = terminate.recv() => Some(Signal::TERM),
                _ = hang_up.recv() => Some(Signal::HUP),
                status = child.wait() => return Ok(Ended { status: status?, was_signalled }),
            };
            was_signalled = true;
            if let Some((pid, passed)) = pid.zip(passed) {
                kill_process(pid, passed).or_log("cannot pass the signal on");
            }
        }
    }

    pub fn run(self, settings: &Settings) -> Outcome<u8> {
        let title = self
            .name
            .clone()
            .unwrap_or_else(|| self.command.join(" ".as_ref()).display().to_string());
        let mut command = tokio::process::Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .envs(settings.layers.for_children());
        let trace = begin_trace(settings, &title);
        command.envs(trace.iter().flat_map(WholeBuild::variables));
        let runtime = kfarm_process::signals::runtime()?;
        let ended = runtime.block_on(async {
            let Some(trace) = &trace else {
                return self.wait(&mut command).await;
            };
            let judged = async {
                let ended = self.wait(&mut command).await;
                let failure = match &ended {
                    Ok(ended) => ended.failure(),
                    Err(error) => Some(error.to_string()),
                };
                (ended, failure)
            };
            trace.around(judged).await
        });
        runtime.shutdown_background();
        let status = match ended {
            Ok(ended) => ended.status,
            Err(error) => return Ok(crate::output::fail(error, 127)),
        };
        for line in trace
            .and_then(|trace| trace.read())
            .iter()
            .flat_map(|build| summary(build, settings.history().is_some()))
        {
            eprintln!("kfarm: {}", line.replace(char::is_control, "?"));
        }
        Ok(match status.signal() {
            Some(number) => kfarm_process::signals::die_of(number),
            None => kfarm_process::exit_status(status),
        })
    }
}
