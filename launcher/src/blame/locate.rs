//! Runs a source's frontends again with line info, so that no build has to pay for it until a line is wanted.

use super::Message;
use crate::session::Session;
use kfarm_agent::frontends::{Frontends, Source};
use kfarm_cache::Store;
use kfarm_ir::Program;
use std::ffi::OsString;

const LINE_INFO: [&str; 2] = ["-debug-info-kind=line-directives-only", "-dwarf-version=2"];
const FULL_INFO: [&str; 2] = ["-debug-info-kind=limited", "-dwarf-version=2"];

/// The module of each device pass, or none if the source no longer compiles. The host pass stays as it was, and so do
/// the kernels' names.
pub(crate) async fn with_lines(session: &Session<'_>, source: Source) -> Vec<String> {
    with_debug_info(session, source, LINE_INFO).await
}

/// Gives a line to each message about a variable of `program`, which line info does not cover. That is the line of its
/// declaration, which costs one more run of the frontends, or else of its first use.
pub(crate) async fn place_variables(
    session: &Session<'_>,
    source: &Source,
    program: &Program<'_>,
    messages: &mut [Message],
) {
    let mut unplaced = Vec::new();
    for message in messages {
        unplaced.extend(program.symbol_at(&message.place).map(|name| (name, &mut message.place)));
    }
    if unplaced.is_empty() {
        return;
    }
    let modules = with_debug_info(session, source.clone(), FULL_INFO).await;
    let described: Vec<Program> = modules.iter().filter_map(|module| Program::parse(module).ok()).collect();
    for (name, place) in unplaced {
        let declared = described.iter().filter_map(|module| module.place_of(&name)).find(|at| at.file.is_some());
        if let Some(found) = declared.or_else(|| program.first_use(&name)) {
            *place = found;
        }
    }
}

async fn with_debug_info(session: &Session<'_>, mut source: Source, kind: [&str; 2]) -> Vec<String> {
    source.depfile = false;
    for flags in source.passes.iter_mut().skip(1) {
        let starts = |flag: &OsString, start: &str| flag.as_encoded_bytes().starts_with(start.as_bytes());
        flags.retain(|flag| !starts(flag, "-fdebug-prefix-map="));
        if kind == FULL_INFO || !flags.iter().any(|flag| starts(flag, "-debug-info-kind=")) {
            flags.extend(kind.map(OsString::from));
        }
        flags.push("-fdebug-compilation-dir=.".into());
    }
    let modules = async {
        let (folder, store) = (session.folder().ok()?, &Store::local(None));
        let (scratch, slots, limits) = (folder.path(), &session.slots, session.settings.limits);
        let frontends = Frontends { source, scratch, store, slots, limits, readable: None };
        let mut modules = Vec::new();
        for pass in frontends.devices(&frontends.host().await.ok()?.1?).await.ok()? {
            modules.push(String::from_utf8(store.blob(pass.output.as_ref()).await.ok()?.into()).ok()?);
        }
        Some(modules)
    };
    modules.await.unwrap_or_default()
}
