//! A unit's device modules on their way to images: machine code piece by piece, or bitcode for LTO.

use crate::assemble::{self, result_of};
use crate::executor::Executor;
use crate::merge;
use crate::settings::Settings;
use crate::error::CompileError;
use crate::unit::UnitCompile;
use kfarm_agent::frontends;
use kfarm_image::Image;
use kfarm_ir::without_file_id;
use kfarm_proto::{DeviceOptions, Digest, Failure, ModuleRequest, ModuleResult, Output, PieceResult};
use kfarm_toolchain::{Device, Unit};
use std::collections::HashSet;

pub(crate) async fn options(
    settings: &Settings,
    executor: &Executor<'_>,
    unit: &Unit,
    device: &Device,
) -> Result<DeviceOptions, CompileError> {
    Ok(DeviceOptions {
        flags: device.backend_flags.clone(),
        language: frontends::language(unit.language).into(),
        libdevice: executor.library(device.libdevice.as_deref()).await?,
        runtime: executor.library(device.runtime.as_deref()).await?,
        ptxas_flags: device.ptxas.as_ref().map(|ptxas| ptxas.flags.clone()).unwrap_or_default(),
        repair_rules: settings.repair_rules(),
        ..DeviceOptions::default()
    })
}

impl UnitCompile<'_> {
    pub(crate) async fn request(&self, device: &Device, module: &Digest, unit: u64) -> Result<ModuleRequest, CompileError> {
        let ptxas = device.ptxas.as_ref().map(|ptxas| &*ptxas.program);
        Ok(ModuleRequest {
            module: Some(module.clone()),
            toolchain: Some(self.executor.toolchain(&self.unit.clang, ptxas).await?),
            options: Some(options(self.session.settings, self.executor, self.unit, device).await?),
            unit,
            whole: !self.session.settings.split,
            ..ModuleRequest::default()
        })
    }

    /// The inner error is the fault of one or more pieces. `entries` must be defined.
    pub(crate) async fn device_code(
        &self,
        device: &Device,
        request: &ModuleRequest,
        entries: &[String],
    ) -> Result<Result<ModuleResult, Failure>, CompileError> {
        if !device.emits_bitcode {
            return self.executor.compile_module(request).await;
        }
        // Bitcode cannot be renamed as an image can, so the module stays whole and keeps its names.
        let text = self.executor.blob(request.module.as_ref()).await?;
        let text = kfarm_ir::without_offload_table(&String::from_utf8_lossy(&text));
        let program = kfarm_ir::Program::parse(&text).map_err(CompileError::unreadable)?;
        self.check_missing(device, entries.iter().filter(|entry| !program.defines(entry)).collect()).await?;
        let (toolchain, options) =
            (request.toolchain.clone().unwrap_or_default(), request.options.clone().unwrap_or_default());
        let outcome = Some(self.executor.compile_piece(&toolchain, &options, &text, Output::Bitcode).await??);
        let piece = PieceResult { outcome, kernels: program.kernels(), ..PieceResult::default() };
        Ok(Ok(ModuleResult { pieces: vec![piece], whole_reason: None }))
    }

    pub(crate) async fn images(
        &self,
        device: &Device,
        module: &ModuleResult,
        entries: &[String],
    ) -> Result<Vec<Image>, CompileError> {
        let store = self.executor.store();
        if device.emits_bitcode {
            let bytes = store.blob(result_of(module.pieces[0].outcome.as_ref())?.output.as_ref()).await?.into();
            return Ok(vec![Image { kind: Image::BITCODE, properties: device.properties.clone(), bytes }]);
        }
        let images = assemble::images(store, device, module).await?;
        self.check_missing(device, assemble::missing(&images, entries)?).await?;
        Ok(merge::merged(self.session, device, images).await)
    }

    /// Several mistakes in driving clang exit 0 and leave kernels out. So an entry of the host's may be missing only if
    /// the stock frontends do not make it either, as when a macro renames its function in the device pass.
    async fn check_missing(&self, device: &Device, missing: Vec<&String>) -> Result<(), CompileError> {
        if missing.is_empty() {
            return Ok(());
        }
        let position = self.unit.devices.iter().take_while(|other| !std::ptr::eq(*other, device)).count();
        let folder = self.session.folder()?;
        let module = self.frontends(folder.path()).stock_device_module(1 + position).await?;
        let stock = kfarm_ir::Program::parse(&module).map_err(CompileError::unreadable)?;
        let made: HashSet<String> = stock.definitions().map(|name| without_file_id(&name)).collect();
        match missing.into_iter().find(|entry| made.contains(&without_file_id(entry))) {
            Some(lost) => Err(assemble::missing_entry(device, lost)),
            None => Ok(()),
        }
    }
}
