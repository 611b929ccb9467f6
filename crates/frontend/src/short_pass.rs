//! The device pass of a source that has nothing of its own for a device. The source is only
//! preprocessed, and its module is that of an empty source.

use crate::directives;
use crate::passes::{Frontends, RawPass};
use kfarm_compiler::clang::flags::Inputs;
use kfarm_proto::Failure;
use kfarm_telemetry::OrLog;
use std::ffi::OsString;
use tracing::debug;

/// These flags and their values would put text into the empty source.
const PREPROCESSOR_FLAGS: [&str; 3] = ["-include", "-imacros", "-D"];

const RUNS_IN_FULL: &str = "running the device frontend in full";

/// Whether the files that the host pass read show no sign of device code.
pub(crate) fn may_lack_device_code(frontends: &Frontends<'_>) -> Result<bool, Failure> {
    let source = &frontends.source;
    if source.has_precompiled_header() {
        debug!("{RUNS_IN_FULL}, since a precompiled header may hold device code");
        return Ok(false);
    }
    let resources = Inputs::of(&source.passes).resources;
    for file in [source.path.clone()]
        .into_iter()
        .chain(frontends.included(0)?)
    {
        let is_clangs = resources.iter().any(|folder| file.starts_with(folder));
        if !is_clangs
            && let Some(text) = kfarm_inputs::text_of(&source.reach(&file))
            && directives::looks_like_device_code(&text)
        {
            debug!(
                "{RUNS_IN_FULL}, since {} may hold device code",
                file.display()
            );
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns `None` if the full pass, with that `action`, might give anything else.
pub(crate) async fn run(
    frontends: &Frontends<'_>,
    number: usize,
    action: &[OsString],
) -> Option<RawPass> {
    let RawPass { pass, output } = frontends
        .run_pass(number, &["-E".into()])
        .await
        .or_log(RUNS_IN_FULL)?;
    let Some(preprocessed) = output.filter(|_| pass.diagnostics.is_empty()) else {
        debug!("{RUNS_IN_FULL}, since the preprocessor has a warning or an error");
        return None;
    };
    if directives::has_device_directive(&preprocessed) {
        debug!("{RUNS_IN_FULL}, since the preprocessed source has a directive for the device");
        return None;
    }
    let mut command = frontends.cc1();
    let mut flags = frontends.source.passes[number].iter();
    while let Some(flag) = flags.next() {
        if PREPROCESSOR_FLAGS.iter().any(|known| flag == known) {
            flags.next();
        } else {
            command.arg(flag);
        }
    }
    let language = frontends.source.language.name();
    command
        .args(action)
        .args(["-w", "-o", "-", "-x", language, "/dev/null"]);
    let finished = frontends
        .runner
        .capture("the device frontend", &mut command)
        .await;
    let finished = finished.or_log(RUNS_IN_FULL)?;
    if !finished.status.success() {
        debug!("{RUNS_IN_FULL}, after {}", finished.stderr_text());
        return None;
    }
    let output = Some(finished.stdout);
    Some(RawPass { pass, output })
}
