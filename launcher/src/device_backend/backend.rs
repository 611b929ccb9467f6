//! The tools, flags and libraries with which device code is generated.

use crate::error::CompileError;
use crate::executor::Executor;
use kfarm_compiler::{Device, Unit};
use kfarm_proto::{DeviceOptions, Language, Toolchain};
use kfarm_target::Role;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Backend {
    pub toolchain: Toolchain,
    pub options: DeviceOptions,
    /// As in `ModuleRequest`.
    pub is_closed: bool,
}

/// A device's options, without its libraries.
pub(crate) fn options_of(unit: &Unit, device: &Device) -> DeviceOptions {
    let mut options = DeviceOptions {
        flags: device.backend_flags.clone(),
        language: unit.language.to_message().into(),
        ..DeviceOptions::default()
    };
    if let Some(assembler) = &device.assembler {
        options.ptxas_flags.clone_from(&assembler.flags);
    }
    if unit.bundler.is_some() {
        options.set_language(Language::Cxx);
    }
    if let Some(finisher) = &device.finisher {
        options.linker_flags.clone_from(&finisher.lto_flags);
    }
    options
}

impl Backend {
    /// Identifies the tools, and puts the bitcode libraries into the store.
    pub async fn new(
        executor: &Executor<'_>,
        tools: &[(Role, PathBuf)],
        libraries: &[(Role, &Path)],
        mut options: DeviceOptions,
    ) -> Result<Self, CompileError> {
        let toolchain = executor.toolchain(tools).await?;
        options.repair_rules = executor.session.settings.repair_rules();
        for (role, path) in libraries {
            let contents = fs_err::read(path)?;
            options.libraries.insert(
                role.to_string(),
                executor.store().put_blob(contents.into()).await?,
            );
        }
        Ok(Self {
            toolchain,
            options,
            is_closed: false,
        })
    }

    /// The backend that the stock driver would use for one of a unit's devices.
    pub async fn of_device(
        executor: &Executor<'_>,
        unit: &Unit,
        device: &Device,
    ) -> Result<Self, CompileError> {
        let backend = Self::new(
            executor,
            &unit.device_tools(device),
            &device.libraries(),
            options_of(unit, device),
        )
        .await?;
        Ok(Self {
            is_closed: device.finisher.is_some(),
            ..backend
        })
    }
}
