//! The device pass of a source that has nothing of its own for a device. The source is only
//! preprocessed, and its module is made from a short stand-in.

use crate::directives::{self, StandIn};
use crate::passes::{Frontends, RawPass};
use kfarm_compiler::clang::flags::Inputs;
use kfarm_ir::Program;
use kfarm_proto::Failure;
use kfarm_telemetry::OrLog;
use std::ffi::OsString;
use tracing::debug;

/// A stand-in is already preprocessed, so these flags and their values must not apply again.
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
    let resources = Inputs::of(&frontends.source.passes).resources;
    let Some(stand_in) = StandIn::of(&preprocessed, &Vec::from_iter(&resources)) else {
        debug!("{RUNS_IN_FULL}, since the preprocessed source has a directive for the device");
        return None;
    };

    let module = compile_stand_in(frontends, number, action, &stand_in.text).await?;
    if !stand_in.holds_for(&Program::parse(&module).or_log(RUNS_IN_FULL)?.names()) {
        debug!("{RUNS_IN_FULL}, since the source may redeclare a function of <complex>");
        return None;
    }
    Some(RawPass {
        pass,
        output: Some(module.into()),
    })
}

/// The text becomes a forced header of an empty source. As a source, its path would be in the debug
/// info.
async fn compile_stand_in(
    frontends: &Frontends<'_>,
    number: usize,
    action: &[OsString],
    text: &[u8],
) -> Option<String> {
    let header = frontends.file(number, "h");
    let mut command = frontends.cc1();
    let mut flags = frontends.source.passes[number].iter();
    while let Some(flag) = flags.next() {
        if PREPROCESSOR_FLAGS.iter().any(|known| flag == known) {
            flags.next();
        } else {
            command.arg(flag);
        }
    }
    command.args(action);
    if !text.is_empty() {
        fs_err::write(&header, text).or_log(RUNS_IN_FULL)?;
        command.arg("-include").arg(&header);
    }
    command.args([
        "-w",
        "-o",
        "-",
        "-x",
        frontends.source.language.name(),
        "/dev/null",
    ]);

    let finished = frontends
        .runner
        .capture("the device frontend", &mut command)
        .await
        .or_log(RUNS_IN_FULL)?;
    if !finished.status.success() {
        debug!(
            "{RUNS_IN_FULL}, since the stand-in does not compile: {}",
            finished.stderr_text()
        );
        return None;
    }
    let module = String::from_utf8(finished.stdout).or_log(RUNS_IN_FULL)?;
    if module.contains(header.file_name()?.to_str()?) {
        debug!("{RUNS_IN_FULL}, since debug info names every header, as with -fdebug-macro");
        return None;
    }
    Some(module)
}
