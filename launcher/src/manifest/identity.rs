//! Lists all that decides a unit's outputs, except the files that its frontends read.

use crate::executor::Executor;
use crate::merge;
use crate::session::Session;
use crate::error::CompileError;
use kfarm_cache::file_digest;
use kfarm_proto::{ACTION_FORMAT, Digest, Identity, Ingredient};
use kfarm_toolchain::Unit;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Raise this when kfarm would make other outputs of the same inputs, as after a mended fault in the split.
const RULES: u32 = 4;

/// They change the depfile, or the names of files that kfarm does not let clang write.
const NO_EFFECT: [&str; 2] = ["-sys-header-deps", "-dumpdir"];

#[derive(Default)]
struct List(Vec<Ingredient>);

impl List {
    fn add(&mut self, kind: &str, text: impl AsRef<OsStr>) {
        self.0.push(Ingredient { kind: kind.to_owned(), text: text.as_ref().as_bytes().to_vec().into() });
    }

    /// Each flag is one ingredient with its value, so that a change reads well.
    fn add_flags<W: AsRef<OsStr>>(&mut self, stage: &str, words: &[W]) {
        self.add("stage", stage);
        for flag in words.chunk_by(|_, next| !next.as_ref().as_bytes().starts_with(b"-")) {
            if !NO_EFFECT.iter().any(|name| flag[0].as_ref() == *name) {
                let words: Vec<&[u8]> = flag.iter().map(|word| word.as_ref().as_bytes()).collect();
                self.add("flag", OsStr::from_bytes(&words.join(&0)));
            }
        }
    }

    fn add_tool(&mut self, name: &str, digest: Option<Digest>) {
        digest.into_iter().for_each(|digest| self.add("tool", format!("{name}\0{digest}")));
    }
}

pub(crate) async fn identify(session: &Session<'_>, executor: &Executor<'_>, unit: &Unit) -> Result<Identity, CompileError> {
    let (settings, mut list) = (session.settings, List::default());
    list.add("release of kfarm", format!("{} ({RULES}.{ACTION_FORMAT})", env!("CARGO_PKG_VERSION")));
    list.add("source", &unit.source);
    list.add("language", unit.language.name());
    // Two folders of one program may hold equal files, whose static kernels must get different names.
    let folder = std::env::current_dir().map_err(CompileError::environment("find the working folder"))?;
    list.add("working folder", unit.base.as_ref().and_then(|base| folder.strip_prefix(base).ok()).unwrap_or(&folder));
    list.add_tool("clang", executor.toolchain(&unit.clang, None).await?.clang);
    list.add_flags("host", &unit.frontend_flags);
    list.add_flags("host backend", &unit.backend_flags);
    for device in &unit.devices {
        list.add("setting", format!("KFARM_SPLIT={}", u8::from(settings.split)));
        list.add("setting", format!("KFARM_REPAIR={}", settings.repair_rules()));
        list.add("target", format!("{:?}", device.properties));
        list.add_flags("device", &device.frontend_flags);
        let mut files = vec![("libdevice", device.libdevice.clone()), ("the device runtime", device.runtime.clone())];
        if let Some(ptxas) = &device.ptxas {
            list.add_flags("ptxas", &ptxas.flags);
            list.add_tool("ptxas", executor.toolchain(&unit.clang, Some(&ptxas.program)).await?.ptxas);
            files.push(("nvlink", merge::nvlink(device)));
        }
        for (name, path) in files.iter().filter_map(|(name, path)| Some((name, path.as_deref()?))) {
            let digest = file_digest(session.cache.as_ref(), path).await;
            list.add_tool(name, Some(digest.map_err(CompileError::environment(format!("read {}", Path::display(path))))?));
        }
    }
    Ok(Identity { ingredients: list.0 })
}
