//! One source file's way to an object: frontends, naming, then the host backend beside the pieces.

use crate::assemble::{self, result_of};
use crate::embedded::Embedded;
use crate::file_ids;
use crate::frontends::{Frontends, Pass};
use crate::stats::Tally;
use crate::stop::Stop;
use futures::future::try_join_all;
use kfarm_ir::{HostModule, Naming};
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, DeviceOptions, Digest, HostBackend, Language, ModuleRequest, ModuleResult, Outcome};
use kfarm_toolchain::diagnostics::{self, Merger};
use kfarm_toolchain::{Device, Unit};
use std::path::Path;

/// The host backend cannot be split, so it starts before any piece.
const HOST_WEIGHT: u64 = u64::MAX;

pub(crate) struct Compiled {
    pub object: Vec<u8>,
    pub depfile: Option<Vec<u8>>,
    pub diagnostics: Vec<u8>,
    pub tally: Tally,
}

pub(crate) struct UnitCompile<'a> {
    pub unit: &'a Unit,
    pub frontends: Frontends<'a>,
    pub farm: &'a Embedded<'a>,
    pub split: bool,
}

fn merged<'a>(passes: impl IntoIterator<Item = &'a Pass>) -> Merger {
    let mut merger = Merger::default();
    passes.into_iter().for_each(|pass| merger.add(&pass.diagnostics));
    merger
}

impl UnitCompile<'_> {
    pub async fn run(&self) -> Result<Compiled, Stop> {
        let host_pass = self.frontends.host().await?;
        let Some(host_text) = &host_pass.module else { return Err(Stop::Rejected(host_pass.diagnostics)) };
        let table = self.frontends.offload_table(host_text).await?;
        let host = HostModule::parse(host_text).map_err(Stop::unreadable)?;
        let naming = file_ids::naming(&host, &self.unit.source, self.frontends.included()?);

        let devices = async {
            let passes = self.frontends.devices(&table).await?;
            let modules: Option<Vec<&String>> = passes.iter().map(|pass| pass.module.as_ref()).collect();
            let modules =
                modules.ok_or_else(|| Stop::Rejected(merged([&host_pass].into_iter().chain(&passes)).finish()))?;
            let pairs = self.unit.devices.iter().zip(modules);
            let results =
                try_join_all(pairs.map(|(device, module)| self.device_backend(device, module, &naming))).await?;
            Ok((passes, results))
        };
        let ((device_passes, modules), host_outcome) = futures::try_join!(devices, self.host_backend(&host, &naming))?;

        let entries: Vec<String> = host.entries().iter().map(|entry| naming.apply(entry)).collect();
        let mut images = Vec::new();
        for (device, module) in self.unit.devices.iter().zip(&modules) {
            images.extend(assemble::images(&self.farm.store, device, module, &entries).await?);
        }
        let passes = || [&host_pass].into_iter().chain(&device_passes);
        let depfiles: Vec<Vec<u8>> = passes().map(|pass| pass.depfile.clone()).collect();
        Ok(Compiled {
            object: assemble::object(&self.farm.store, result_of(Some(&host_outcome))?, &images).await?,
            depfile: self.unit.depfile.as_ref().map(|request| request.merge(&depfiles)),
            diagnostics: self.diagnostics(merged(passes()), &modules, &host_outcome)?,
            tally: Tally::of_compile(&self.unit.source, &host_outcome, &modules),
        })
    }

    async fn host_backend(&self, host: &HostModule, naming: &Naming) -> Result<Outcome, Stop> {
        let toolchain = self.farm.toolchain(&self.unit.clang, None).await?;
        let module = self.farm.store.put_blob(naming.apply(host.text()).into()).await;
        let backend = HostBackend { module: Some(module), flags: self.unit.backend_flags.clone() };
        Ok(self.farm.coordinator.execute(Action::new(toolchain, Kind::HostBackend(backend)), HOST_WEIGHT).await?)
    }

    async fn device_backend(&self, device: &Device, module: &str, naming: &Naming) -> Result<ModuleResult, Stop> {
        let store = &self.farm.store;
        let language = match self.unit.language {
            kfarm_toolchain::Language::C => Language::C,
            kfarm_toolchain::Language::Cxx => Language::Cxx,
        };
        let ptxas = device.ptxas.as_ref();
        let request = ModuleRequest {
            module: Some(store.put_blob(naming.apply(module).into()).await),
            toolchain: Some(self.farm.toolchain(&self.unit.clang, ptxas.map(|ptxas| &*ptxas.program)).await?),
            options: Some(DeviceOptions {
                flags: device.backend_flags.clone(),
                language: language.into(),
                libdevice: self.library(device.libdevice.as_deref()).await?,
                runtime: self.library(device.runtime.as_deref()).await?,
                ptxas_flags: ptxas.map(|ptxas| ptxas.flags.clone()).unwrap_or_default(),
            }),
            unit: naming.unit().0,
            whole: !self.split,
        };
        Ok(self.farm.coordinator.compile_module(&request).await?)
    }

    async fn library(&self, path: Option<&Path>) -> Result<Option<Digest>, Stop> {
        let Some(path) = path else { return Ok(None) };
        let contents = std::fs::read(path).map_err(Stop::environment(format!("read {}", path.display())))?;
        Ok(Some(self.farm.store.put_blob(contents.into()).await))
    }

    /// Adds the backends' warnings, which are stored with colour, to the frontends'.
    fn diagnostics(&self, mut merger: Merger, modules: &[ModuleResult], host: &Outcome) -> Result<Vec<u8>, Stop> {
        let colour = self.unit.frontend_flags.iter().any(|flag| flag == "-fcolor-diagnostics");
        let mut add = |text: &str| match colour {
            true => merger.add(text.as_bytes()),
            false => merger.add(&diagnostics::without_colour(text.as_bytes())),
        };
        for piece in modules.iter().flat_map(|module| &module.pieces) {
            add(&assemble::restorer(piece)(&result_of(piece.outcome.as_ref())?.diagnostics));
        }
        add(&result_of(Some(host))?.diagnostics);
        Ok(merger.finish())
    }
}
