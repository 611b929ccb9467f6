//! Runs a source's frontends again with line info, so that no build has to pay for it until a line is wanted.

use crate::session::Session;
use kfarm_agent::frontends::{Frontends, Source};
use kfarm_cache::Store;
use std::ffi::OsString;

const LINE_INFO: [&str; 2] = ["-debug-info-kind=line-directives-only", "-dwarf-version=2"];

/// The module of each device pass, or none if the source no longer compiles. The host pass stays as it was, and so do
/// the kernels' names.
pub(crate) async fn with_lines(session: &Session<'_>, mut source: Source) -> Vec<String> {
    source.depfile = false;
    for flags in source.passes.iter_mut().skip(1) {
        let starts = |flag: &OsString, start: &str| flag.as_encoded_bytes().starts_with(start.as_bytes());
        flags.retain(|flag| !starts(flag, "-fdebug-prefix-map="));
        if !flags.iter().any(|flag| starts(flag, "-debug-info-kind=")) {
            flags.extend(LINE_INFO.map(OsString::from));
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
