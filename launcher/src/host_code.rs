//! A unit's host backend: as a cached action, or in the working folder where its flags name files or ask for bitcode.

use crate::assemble::result_of;
use crate::error::CompileError;
use crate::unit::UnitCompile;
use kfarm_ir::Aliases;
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, ActionResult, HostBackend, Origin, Outcome, Pass};
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;
use tokio::process::Command;

/// About how much of a host module's text the backend gets through for one unit of weight.
const BYTES_PER_WEIGHT: u64 = 500;

const SPLIT_DEBUG: &str = "out.dwo";

pub(crate) struct HostCode {
    pub outcome: Outcome,
    pub split_debug: Option<Vec<u8>>,
}

impl UnitCompile<'_> {
    /// The action, and its weight.
    pub(crate) async fn host_action(&self, host: &Pass) -> Result<(Action, u64), CompileError> {
        let toolchain = self.executor.toolchain(&self.unit.clang, None).await?;
        let backend = HostBackend {
            module: host.output.clone(),
            flags: self.unit.backend_flags.clone(),
            plain: self.unit.devices.is_empty(),
        };
        let weight = host.output.as_ref().map_or(0, |module| module.size / BYTES_PER_WEIGHT);
        Ok((Action::new(toolchain, Kind::HostBackend(backend)), weight))
    }

    /// What makes clang write the unit's kind of object, and any `.dwo` file into `folder`.
    pub(crate) fn output_flags(&self, folder: &Path) -> Vec<OsString> {
        let action = if self.unit.emits_bitcode { "-emit-llvm-bc" } else { "-emit-obj" };
        let split =
            self.unit.split_debug.iter().flat_map(|_| ["-split-dwarf-output".into(), folder.join(SPLIT_DEBUG).into()]);
        [action.into()].into_iter().chain(split).collect()
    }

    pub(crate) fn split_debug(&self, folder: &Path) -> Result<Option<Vec<u8>>, CompileError> {
        let read = |_| std::fs::read(folder.join(SPLIT_DEBUG)).map_err(CompileError::environment("read the split debug info"));
        self.unit.split_debug.as_ref().filter(|_| !self.unit.emits_bitcode).map(read).transpose()
    }

    /// With a stub for the package. `None` for bitcode, whose package cannot be swapped later.
    pub(crate) async fn early_host_code(&self, host: &Pass) -> Result<Option<HostCode>, CompileError> {
        if self.unit.compiles_in_place() {
            let stubbed = (!self.unit.emits_bitcode).then(|| self.host_code_in_place(host, kfarm_image::STUB_PACKAGE));
            return futures::future::OptionFuture::from(stubbed).await.transpose();
        }
        let (action, weight) = self.host_action(host).await?;
        Ok(Some(HostCode { outcome: self.executor.execute(action, weight).await??, split_debug: None }))
    }

    /// The object with the package in it, and with its kernels' real names.
    pub(crate) async fn embed(
        &self,
        host: &Pass,
        early: Option<HostCode>,
        aliases: &Aliases<'_>,
        package: &[u8],
    ) -> Result<(Vec<u8>, HostCode), CompileError> {
        let has_stub = early.is_some();
        let code = match early {
            Some(code) => code,
            None => self.host_code_in_place(host, package).await?,
        };
        let object = self.executor.store().blob(result_of(Some(&code.outcome))?.output.as_ref()).await?;
        if !has_stub {
            return Ok((object.into(), code));
        }
        // A string table lets one name end another, so only data is overwritten in place.
        let mut object = kfarm_image::rename(&object, |name| aliases.restored(name)).map_err(CompileError::unreadable)?;
        kfarm_image::edit_contents(&mut object, |bytes| aliases.restore(bytes)).map_err(CompileError::unreadable)?;
        Ok((kfarm_image::embed(&object, package).map_err(CompileError::unreadable)?, code))
    }

    async fn host_code_in_place(&self, host: &Pass, package: &[u8]) -> Result<HostCode, CompileError> {
        let (folder, start) = (self.session.folder()?, Instant::now());
        let [module, embedded, object] = ["host.ll", "package", "host.o"].map(|name| folder.path().join(name));
        let text = self.executor.blob(host.output.as_ref()).await?;
        let written = std::fs::write(&module, text).and_then(|()| std::fs::write(&embedded, package));
        written.map_err(CompileError::environment("write a temporary file"))?;
        let mut embed = OsString::from("-fembed-offload-object=");
        embed.push(&embedded);
        let mut command = Command::new(&self.unit.clang);
        command.args(kfarm_agent::BACKEND_FLAGS).args(&self.unit.backend_flags);
        command.args(&self.unit.in_place_flags).args(self.output_flags(folder.path())).arg(embed);
        command.arg("-o").arg(&object).args(["-x", "ir"]).arg(&module);
        let finished = self.session.capture("the host backend", &mut command).await?;
        let diagnostics = String::from_utf8_lossy(&finished.stderr).into_owned();
        if !finished.status.success() {
            return Err(kfarm_agent::exit_failure("the host backend", finished.status, diagnostics).into());
        }
        let bytes = std::fs::read(&object).map_err(CompileError::environment("read a temporary file"))?;
        let (output, millis) =
            (Some(self.executor.store().put_blob(bytes.into()).await?), start.elapsed().as_millis() as u64);
        let result = Some(ActionResult { output, diagnostics, millis, ..ActionResult::default() });
        Ok(HostCode {
            outcome: Outcome { result, origin: Origin::Executed.into() },
            split_debug: self.split_debug(folder.path())?,
        })
    }
}
