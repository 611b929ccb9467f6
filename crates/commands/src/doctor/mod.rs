//! `kfarm doctor`: builds a small program with the user's toolchain, and says how to mend what
//! fails.

mod findings;
mod gpu;
mod hints;
mod other_compilers;
mod programs;
mod services;
mod toolchain;
mod trial;

pub use findings::{Finding, Findings};

use findings::Verdict;
use kfarm_process::Limits;
use kfarm_settings::{Settings, SettingsError};
use std::ffi::OsString;
use trial::Trial;

/// `command` is a compiler, or flags, or both. With `on_gpu`, programs are also run on the GPU.
pub fn examine(
    settings: Result<Settings, SettingsError>,
    command: &[OsString],
    on_gpu: bool,
    findings: &mut Findings,
) {
    let settings = match settings {
        Ok(settings) => settings,
        Err(error) => return findings.add("settings", Verdict::bad(error, "correct or unset it")),
    };
    let Limits { memory, time } = settings.limits;
    let mut summary = format!("{} slots", settings.slots);
    if memory != Limits::NONE.memory {
        summary += &format!(", {} MiB for each tool", memory >> 20);
    }
    if time != Limits::NONE.time {
        summary += &format!(", {} for each tool", humantime::format_duration(time));
    }
    findings.add("settings", Verdict::good(summary));
    services::check(&settings, findings);
    findings.add("inputs", services::check_watching(&settings));
    match Trial::new(command, &settings) {
        Ok(trial) if on_gpu => gpu::check(trial, findings),
        Ok(trial) => match other_compilers::check(&trial) {
            Some(verdict) => findings.add("compiler", verdict),
            None => _ = toolchain::check(&trial, findings),
        },
        Err(verdict) => findings.add("compiler", verdict),
    }
}
