//! The device pass of a source that has nothing of its own for a device: the preprocessor, and a stand-in's module.

use super::directives::{self, StandIn};
use super::passes::Frontends;
use super::source::Source;
use crate::facts;
use kfarm_ir::Program;
use kfarm_proto::{Failure, Pass};
use kfarm_toolchain::flags::Inputs;
use std::ffi::OsString;
use std::path::PathBuf;

/// A stand-in is preprocessed, so what these flags and their values do has been done.
const PREPROCESSED: [&str; 3] = ["-include", "-imacros", "-D"];

impl Frontends<'_> {
    /// Whether the files that the host pass read show no sign of device code.
    pub(super) fn may_lack_device_code(&self) -> Result<bool, Failure> {
        let (Source { folder, path, passes, .. }, inputs) = (&self.source, Inputs::of(&self.source.passes));
        let is_clangs = |file: &PathBuf| inputs.resources.iter().any(|own| file.starts_with(own));
        let mut files = [path.clone()].into_iter().chain(self.included(0)?).filter(|file| !is_clangs(file));
        let has_sign = |file: PathBuf| {
            facts::text_of(&folder.join(file)).is_some_and(|text| directives::looks_like_device_code(&text))
        };
        Ok(!passes.iter().flatten().any(|flag| flag == "-include-pch") && !files.any(has_sign))
    }

    /// `None` if the full pass, with that `action`, might give anything else.
    pub(super) async fn short_pass(&self, number: usize, action: &[OsString]) -> Option<(Pass, Option<Vec<u8>>)> {
        let (pass, text) = self.pass(number, &["-E".into()]).await.ok()?;
        let text = text.filter(|_| pass.diagnostics.is_empty())?;
        let inputs = Inputs::of(&self.source.passes);
        let stand_in = StandIn::of(&text, &inputs.resources.iter().collect::<Vec<_>>())?;
        let module = self.module_of(number, action, &stand_in.text).await?;
        stand_in.holds_for(&Program::parse(&module).ok()?.names()).then(|| (pass, Some(module.into())))
    }

    /// The text is a forced header of an empty source, since debug info would have the path of a source of its own.
    async fn module_of(&self, number: usize, action: &[OsString], text: &[u8]) -> Option<String> {
        let (flags, header) = (&self.source.passes[number], self.file(number, "h"));
        let is_done = |at: usize| {
            flags[at.saturating_sub(1)..=at].iter().any(|word| PREPROCESSED.iter().any(|flag| word == flag))
        };
        let mut command = self.cc1().ok()?;
        command.args((0..flags.len()).filter(|&at| !is_done(at)).map(|at| &flags[at])).args(action);
        if !text.is_empty() {
            std::fs::write(&header, text).ok()?;
            command.arg("-include").arg(&header);
        }
        command.args(["-w", "-o", "-", "-x", self.source.language.name(), "/dev/null"]);
        let finished =
            self.run("the device frontend", &mut command).await.ok().filter(|finished| finished.status.success())?;
        // With `-fdebug-macro`, debug info names every header.
        let name = header.file_name()?.to_str()?;
        String::from_utf8(finished.stdout).ok().filter(|module| !module.contains(name))
    }
}
