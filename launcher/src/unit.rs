//! One source file's way to an object: frontends, then the host backend beside the pieces.

use crate::assemble::{self, result_of};
use crate::farm::Farm;
use crate::settings::Settings;
use crate::stats::Tally;
use crate::stop::Stop;
use futures::future::try_join_all;
use kfarm_agent::frontends::{Frontends, Source};
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, DeviceOptions, Digest, HostBackend, Language, ModuleRequest, ModuleResult, Outcome, Pass};
use kfarm_toolchain::diagnostics::{self, Merger};
use kfarm_toolchain::{Device, Slots, Unit};
use std::path::Path;
use tempfile::TempDir;

/// About how much of a host module's text the backend gets through for one unit of weight.
const HOST_BYTES_PER_WEIGHT: u64 = 500;

pub(crate) struct Compiled {
    pub object: Vec<u8>,
    pub depfile: Option<Vec<u8>>,
    pub diagnostics: Vec<u8>,
    pub tally: Tally,
}

pub(crate) struct UnitCompile<'a> {
    pub unit: &'a Unit,
    pub farm: &'a Farm<'a>,
    pub settings: &'a Settings,
    pub slots: &'a Slots,
    pub scratch: &'a Path,
}

pub(crate) fn language(unit: &Unit) -> Language {
    match unit.language {
        kfarm_toolchain::Language::C => Language::C,
        kfarm_toolchain::Language::Cxx => Language::Cxx,
    }
}

fn merged<'a>(passes: impl IntoIterator<Item = &'a Pass>) -> Merger {
    let mut merger = Merger::default();
    passes.into_iter().for_each(|pass| merger.add(&pass.diagnostics));
    merger
}

impl UnitCompile<'_> {
    pub async fn run(&self) -> Result<Compiled, Stop> {
        if let Some(mut shared) = self.farm.frontends(self.unit, false).await? {
            let host = shared.passes.remove(0);
            match self.finish(&host, shared.unit, &shared.entries, async { Ok(shared.passes) }).await {
                // The modules were on the farm alone, and it has lost them or been lost.
                Err(Stop::Fallback(fallback)) if fallback.code == "environment" => {}
                ended => return ended,
            }
        }
        let folder = self.folder()?;
        let frontends = self.frontends(folder.path());
        match frontends.host().await? {
            (pass, Some(host)) => {
                self.finish(&pass, host.unit, &host.entries, async { Ok(frontends.devices(&host).await?) }).await
            }
            (pass, None) => Err(Stop::Rejected(pass.diagnostics.into())),
        }
    }

    pub fn folder(&self) -> Result<TempDir, Stop> {
        TempDir::with_prefix_in("unit-", self.scratch).map_err(Stop::environment("make a temporary folder"))
    }

    pub fn frontends<'f>(&'f self, scratch: &'f Path) -> Frontends<'f> {
        let unit = self.unit;
        let passes = [&unit.frontend_flags].into_iter().chain(unit.devices.iter().map(|device| &device.frontend_flags));
        let source = Source {
            clang: unit.clang.clone(),
            folder: ".".into(),
            path: unit.source.clone(),
            language: unit.language,
            passes: passes.cloned().collect(),
            depfile: unit.depfile.is_some(),
        };
        Frontends {
            source,
            scratch,
            store: self.farm.store(),
            slots: self.slots,
            limits: self.settings.limits,
            readable: None,
        }
    }

    /// The host backend does not wait for the device passes.
    async fn finish(
        &self,
        host: &Pass,
        unit_id: u64,
        entries: &[String],
        device_passes: impl Future<Output = Result<Vec<Pass>, Stop>>,
    ) -> Result<Compiled, Stop> {
        let devices = async {
            let passes = device_passes.await?;
            let modules: Option<Vec<&Digest>> = passes.iter().map(|pass| pass.output.as_ref()).collect();
            let modules = modules.ok_or_else(|| Stop::Rejected(merged([host].into_iter().chain(&passes)).finish()))?;
            let pairs = self.unit.devices.iter().zip(modules);
            let results =
                try_join_all(pairs.map(|(device, module)| self.device_backend(device, module, unit_id))).await?;
            Ok((passes, results))
        };
        let host_backend = async {
            let (action, weight) = self.host_backend(host).await?;
            self.farm.execute(action, weight).await
        };
        let ((device_passes, modules), host_outcome) = futures::try_join!(devices, host_backend)?;

        let mut images = Vec::new();
        for (device, module) in self.unit.devices.iter().zip(&modules) {
            images.extend(assemble::images(self.farm.store(), device, module, entries).await?);
        }
        let passes = || [host].into_iter().chain(&device_passes);
        Ok(Compiled {
            object: assemble::object(self.farm.store(), result_of(Some(&host_outcome))?, &images).await?,
            depfile: self.depfile(passes()),
            diagnostics: self.diagnostics(merged(passes()), &modules, &host_outcome)?,
            tally: Tally::of_compile(&self.unit.source, &host_outcome, &modules),
        })
    }

    pub fn depfile<'p>(&self, passes: impl IntoIterator<Item = &'p Pass>) -> Option<Vec<u8>> {
        let depfiles: Vec<Vec<u8>> = passes.into_iter().map(|pass| pass.depfile.to_vec()).collect();
        self.unit.depfile.as_ref().map(|request| request.merge(&depfiles))
    }

    /// The action, and its weight.
    pub async fn host_backend(&self, host: &Pass) -> Result<(Action, u64), Stop> {
        let toolchain = self.farm.toolchain(&self.unit.clang, None).await?;
        let backend = HostBackend {
            module: host.output.clone(),
            flags: self.unit.backend_flags.clone(),
            plain: self.unit.devices.is_empty(),
        };
        let weight = host.output.as_ref().map_or(0, |module| module.size / HOST_BYTES_PER_WEIGHT);
        Ok((Action::new(toolchain, Kind::HostBackend(backend)), weight))
    }

    async fn device_backend(&self, device: &Device, module: &Digest, unit: u64) -> Result<ModuleResult, Stop> {
        let ptxas = device.ptxas.as_ref();
        let request = ModuleRequest {
            module: Some(module.clone()),
            toolchain: Some(self.farm.toolchain(&self.unit.clang, ptxas.map(|ptxas| &*ptxas.program)).await?),
            options: Some(DeviceOptions {
                flags: device.backend_flags.clone(),
                language: language(self.unit).into(),
                libdevice: self.library(device.libdevice.as_deref()).await?,
                runtime: self.library(device.runtime.as_deref()).await?,
                ptxas_flags: ptxas.map(|ptxas| ptxas.flags.clone()).unwrap_or_default(),
            }),
            unit,
            whole: !self.settings.split,
            impatient: false,
        };
        self.farm.compile_module(&request).await
    }

    async fn library(&self, path: Option<&Path>) -> Result<Option<Digest>, Stop> {
        let Some(path) = path else { return Ok(None) };
        let contents = std::fs::read(path).map_err(Stop::environment(format!("read {}", path.display())))?;
        Ok(Some(self.farm.store().put_blob(contents.into()).await?))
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
