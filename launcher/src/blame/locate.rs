//! Runs a source's frontends again with line info, so that no build pays for it until a line is
//! wanted.

use super::message::Message;
use crate::error::CompileError;
use crate::session::Session;
use kfarm_cache::Store;
use kfarm_compiler::starts_with_any;
use kfarm_frontend::{Frontends, Source};
use kfarm_ir::Program;
use kfarm_telemetry::OrLog;
use std::ffi::OsString;

const LINE_INFO: [&str; 2] = ["-debug-info-kind=line-directives-only", "-dwarf-version=2"];
const FULL_INFO: [&str; 2] = ["-debug-info-kind=limited", "-dwarf-version=2"];
const NO_LINES: &str = "messages will lack their lines";

/// The module of each device pass, or none if the source no longer compiles. The host pass stays as
/// it was, and so do the kernels' names.
pub(crate) async fn with_lines(session: &Session<'_>, source: Source) -> Vec<String> {
    with_debug_info(session, source, LINE_INFO)
        .await
        .or_log(NO_LINES)
        .unwrap_or_default()
}

/// Gives a line to each message about a variable of `program`, which line info does not cover. That
/// is the line of its declaration, which costs one more run of the frontends, or else of its first
/// use.
pub(crate) async fn place_variables(
    session: &Session<'_>,
    source: &Source,
    program: &Program<'_>,
    messages: &mut [Message],
) {
    let mut unplaced = Vec::new();
    for message in messages {
        if let Some(name) = program.symbol_at(&message.place) {
            unplaced.push((name, &mut message.place));
        }
    }
    if unplaced.is_empty() {
        return;
    }
    let modules = with_debug_info(session, source.clone(), FULL_INFO)
        .await
        .or_log(NO_LINES)
        .unwrap_or_default();
    let described: Vec<Program> = modules
        .iter()
        .filter_map(|module| Program::parse(module).or_log(NO_LINES))
        .collect();
    for (name, place) in unplaced {
        let declared = described
            .iter()
            .filter_map(|module| module.place_of(&name))
            .find(|place| place.file.is_some());
        if let Some(found) = declared.or_else(|| program.first_use(&name)) {
            *place = found;
        }
    }
}

async fn with_debug_info(
    session: &Session<'_>,
    mut source: Source,
    kind: [&str; 2],
) -> Result<Vec<String>, CompileError> {
    tracing::debug!(
        "running the frontends of {} again, to find lines for messages",
        source.path.display()
    );
    source.depfile = false;
    for flags in source.passes.iter_mut().skip(1) {
        flags.retain(|flag| !starts_with_any(flag, "-fdebug-prefix-map="));
        if kind == FULL_INFO
            || !flags
                .iter()
                .any(|flag| starts_with_any(flag, "-debug-info-kind="))
        {
            flags.extend(kind.map(OsString::from));
        }
        flags.push("-fdebug-compilation-dir=.".into());
    }
    let folder = session.folder()?;
    let store = Store::local(None);
    let frontends = Frontends {
        source,
        scratch: folder.path(),
        store: &store,
        runner: session.runner()?,
    };
    Ok(kfarm_frontend::device_modules(&frontends).await?)
}
