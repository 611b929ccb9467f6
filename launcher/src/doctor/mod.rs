//! `kfarm doctor`: builds a small program with the user's toolchain, and says how to mend what fails.

mod gpu;
mod hints;
mod programs;
mod trial;

use crate::settings::{DIR, Settings, SettingsError};
use kfarm_cache::DiskCache;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use trial::Trial;

/// The releases of clang that distributions install under a numbered name, newest first.
const NUMBERED: std::ops::RangeInclusive<u32> = 15..=30;

pub struct Finding {
    pub subject: &'static str,
    pub verdict: Verdict,
}

pub enum Verdict {
    Good(String),
    /// Builds work, but not as well as they could.
    Warning {
        cause: String,
        hint: String,
    },
    Bad {
        cause: String,
        hint: String,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mark, cause, hint) = match &self.verdict {
            Verdict::Good(detail) => {
                return write!(out, "ok    {}: {}", self.subject, detail.replace('\n', "\n      "));
            }
            Verdict::Warning { cause, hint } => ("warn", cause, hint),
            Verdict::Bad { cause, hint } => ("FAIL", cause, hint),
        };
        write!(out, "{mark}  {}: {}\n      hint: {hint}", self.subject, cause.replace('\n', "\n      "))
    }
}

/// `command` is a compiler, or flags, or both. Each finding is reported as soon as it is made.
///
/// Returns whether GPU code can be built, and with `on_gpu` whether it also runs right.
pub fn examine(
    settings: Result<Settings, SettingsError>,
    command: &[OsString],
    on_gpu: bool,
    mut report: impl FnMut(&Finding),
) -> bool {
    let mut healthy = true;
    let mut note = |subject, verdict| {
        let good = !matches!(verdict, Verdict::Bad { .. });
        healthy &= good;
        report(&Finding { subject, verdict });
        good
    };
    match settings {
        Ok(settings) => {
            let (memory, time) = (settings.limits.memory >> 20, humantime::format_duration(settings.limits.time));
            note("settings", Verdict::Good(format!("{} slots, {memory} MiB and {time} for each tool", settings.slots)));
            for (subject, verdict) in check_services(&settings) {
                note(subject, verdict);
            }
            match Trial::new(command, &settings) {
                Ok(trial) if on_gpu => gpu::run(trial, &mut note),
                Ok(trial) => _ = trial.run(&mut note),
                Err(verdict) => _ = note("compiler", verdict),
            }
        }
        Err(error) => {
            note("settings", Verdict::Bad { cause: error.to_string(), hint: "correct or unset it".into() });
        }
    }
    healthy
}

fn check_services(settings: &Settings) -> Vec<(&'static str, Verdict)> {
    let checks = async {
        let mut findings = vec![("cache", check_cache(settings).await)];
        if let Some(url) = &settings.url {
            findings.push(("farm", check_farm(settings, url).await));
        }
        findings
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map(|runtime| runtime.block_on(checks))
        .unwrap_or_default()
}

/// The trial build then shows whether an agent has this toolchain.
async fn check_farm(settings: &Settings, url: &str) -> Verdict {
    match settings.connect(url, false, std::time::Duration::from_secs(5)).await {
        Ok(connection) => Verdict::Good(format!("{} accepts the token", connection.address)),
        Err(fault) => Verdict::Bad {
            cause: fault.to_string(),
            hint: "correct KFARM_URL and KFARM_TOKEN, or unset KFARM_URL".into(),
        },
    }
}

async fn check_cache(settings: &Settings) -> Verdict {
    let hint = format!("set {} to a folder that you can write; until then nothing is reused", DIR.name);
    let Some(dir) = &settings.dir else { return Verdict::Warning { cause: "there is no home folder".into(), hint } };
    if settings.read_only {
        return Verdict::Good(format!("{}, read-only", dir.display()));
    }
    match DiskCache::in_folder(dir).check_writable().await {
        Ok(()) => Verdict::Good(dir.display().to_string()),
        Err(error) => Verdict::Warning { cause: format!("cannot write to {}: {error}", dir.display()), hint },
    }
}

/// The clang that `CXX` names, or else the first on `PATH` that has OpenMP's header, or else the first.
fn default_compiler(has_openmp: impl Fn(&PathBuf) -> bool) -> Option<PathBuf> {
    let chosen = std::env::var("CXX").unwrap_or_default();
    if let Some(clang) = chosen.split_whitespace().find(|word| word.contains("clang")) {
        return Some(clang.into());
    }
    let names = ["clang++".to_owned()].into_iter().chain(NUMBERED.rev().map(|release| format!("clang++-{release}")));
    let found: Vec<PathBuf> = names.filter_map(|name| which::which(name).ok()).collect();
    found.iter().find(|clang| has_openmp(clang)).or(found.first()).cloned()
}
