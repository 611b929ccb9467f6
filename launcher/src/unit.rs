//! One source file's way to an object: frontends, then the host backend beside the pieces.

use crate::assemble::{self, result_of};
use crate::farm::Farm;
use crate::kernels::record;
use crate::session::Session;
use crate::stats::Tally;
use crate::stop::{MISSING_BLOB, Stop};
use futures::future::try_join_all;
use kfarm_agent::frontends::{self, Frontends, Source};
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, DeviceOptions, Digest, FrontendsResult, HostBackend, ModuleRequest, ModuleResult, ObjectReport, Outcome,
    Pass,
};
use kfarm_toolchain::diagnostics::{self, Merger};
use kfarm_toolchain::{Device, Unit};
use std::collections::HashMap;
use std::path::Path;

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
    pub session: &'a Session<'a>,
}

fn merged<'a>(passes: impl IntoIterator<Item = &'a Pass>) -> Merger {
    let mut merger = Merger::default();
    passes.into_iter().for_each(|pass| merger.add(&pass.diagnostics));
    merger
}

impl UnitCompile<'_> {
    pub async fn run(&self) -> Result<Compiled, Stop> {
        self.compile().await.map_err(|stop| match stop {
            Stop::Limit { message, variable } => {
                let source = self.unit.source.display();
                Stop::Rejected(
                    format!("{source}: error: {message}\n{source}: note: raise {variable} to allow more\n").into(),
                )
            }
            other => other,
        })
    }

    async fn compile(&self) -> Result<Compiled, Stop> {
        if let Some(mut shared) = self.farm.frontends(self.unit, false).await? {
            let devices = shared.passes.split_off(1);
            match self.finish(&shared, async { Ok(devices) }).await {
                // The modules were on the farm alone, and it has lost them or been lost.
                Err(Stop::Fallback(fallback)) if fallback.code == MISSING_BLOB => {}
                ended => return ended,
            }
        }
        let folder = self.session.folder()?;
        let frontends = self.frontends(folder.path());
        let (pass, host) = frontends.host().await?;
        let Some(host) = host else { return Err(Stop::Rejected(pass.diagnostics.into())) };
        self.finish(&host.result(pass), async { Ok(frontends.devices(&host).await?) }).await
    }

    pub fn source(&self) -> Source {
        Source::of_unit(self.unit)
    }

    pub fn frontends<'f>(&'f self, scratch: &'f Path) -> Frontends<'f> {
        let Session { slots, settings, .. } = self.session;
        Frontends {
            source: self.source(),
            scratch,
            store: self.farm.store(),
            slots,
            limits: settings.limits,
            readable: None,
        }
    }

    /// The text of each device's module.
    pub async fn device_modules(&self) -> Result<Vec<String>, Stop> {
        let folder = self.session.folder()?;
        let frontends = self.frontends(folder.path());
        let (pass, host) = frontends.host().await?;
        let mut modules = Vec::new();
        for pass in frontends.devices(&host.ok_or_else(|| Stop::Rejected(pass.diagnostics.into()))?).await? {
            let module = pass.output.ok_or_else(|| Stop::Rejected(pass.diagnostics.into()))?;
            modules.push(String::from_utf8_lossy(&self.farm.store().blob(Some(&module)).await?).into_owned());
        }
        Ok(modules)
    }

    /// `front` has the host pass alone, since the host backend does not wait for the device passes.
    async fn finish(
        &self,
        front: &FrontendsResult,
        device_passes: impl Future<Output = Result<Vec<Pass>, Stop>>,
    ) -> Result<Compiled, Stop> {
        let host = &front.passes[0];
        let devices = async {
            let passes = device_passes.await?;
            let modules: Option<Vec<&Digest>> = passes.iter().map(|pass| pass.output.as_ref()).collect();
            let modules = modules.ok_or_else(|| Stop::Rejected(merged([host].into_iter().chain(&passes)).finish()))?;
            let pairs = self.unit.devices.iter().zip(modules);
            let requests = try_join_all(pairs.map(|(device, module)| self.request(device, module, front.unit))).await?;
            let endings = try_join_all(requests.iter().map(|request| self.farm.compile_module(request))).await?;
            Ok::<_, Stop>((passes, requests, endings))
        };
        let host_backend = async {
            let (action, weight) = self.host_backend(host).await?;
            Ok(self.farm.execute(action, weight).await??)
        };
        let ((device_passes, requests, endings), host_outcome) = futures::try_join!(devices, host_backend)?;
        let passes = || [host].into_iter().chain(&device_passes);
        let files: HashMap<&str, &str> =
            front.entries.iter().zip(&front.entry_files).map(|(name, file)| (&**name, &**file)).collect();
        if endings.iter().any(Result::is_err) {
            let failures: Vec<_> = requests.iter().zip(endings.iter().map(|ending| ending.as_ref().err())).collect();
            return Err(self.blame(&failures, &files, merged(passes()).finish()).await);
        }

        let modules: Vec<ModuleResult> = endings.into_iter().flatten().collect();
        let (mut images, mut report) =
            (Vec::new(), ObjectReport { frontends: self.source().to_job(), kernels: Vec::new() });
        for (device, module) in self.unit.devices.iter().zip(&modules) {
            images.extend(assemble::images(self.farm.store(), device, module, &front.entries).await?);
            report.kernels.extend(record::describe(module, device.architecture(), &files));
        }
        record::keep(self.session.shelf.as_ref(), &record::key(&images), &report).await;
        let mut diagnostics = self.diagnostics(merged(passes()), &modules, &host_outcome)?;
        diagnostics.extend(self.remarks(&modules, &files).await.bytes());
        Ok(Compiled {
            object: assemble::object(self.farm.store(), result_of(Some(&host_outcome))?, &images).await?,
            depfile: self.depfile(passes()),
            diagnostics,
            tally: Tally::of_compile(&self.unit.source, Some(&host_outcome), &modules),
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

    pub async fn options(&self, device: &Device) -> Result<DeviceOptions, Stop> {
        Ok(DeviceOptions {
            flags: device.backend_flags.clone(),
            language: frontends::language(self.unit.language).into(),
            libdevice: self.farm.library(device.libdevice.as_deref()).await?,
            runtime: self.farm.library(device.runtime.as_deref()).await?,
            ptxas_flags: device.ptxas.as_ref().map(|ptxas| ptxas.flags.clone()).unwrap_or_default(),
            repair_rules: self.session.settings.repair_rules(),
            as_it_is: false,
        })
    }

    async fn request(&self, device: &Device, module: &Digest, unit: u64) -> Result<ModuleRequest, Stop> {
        let ptxas = device.ptxas.as_ref().map(|ptxas| &*ptxas.program);
        Ok(ModuleRequest {
            module: Some(module.clone()),
            toolchain: Some(self.farm.toolchain(&self.unit.clang, ptxas).await?),
            options: Some(self.options(device).await?),
            unit,
            whole: !self.session.settings.split,
            impatient: false,
        })
    }

    pub fn has_colour(&self) -> bool {
        self.unit.frontend_flags.iter().any(|flag| flag == "-fcolor-diagnostics")
    }

    /// Adds the backends' warnings, which are stored with colour, to the frontends'.
    fn diagnostics(&self, mut merger: Merger, modules: &[ModuleResult], host: &Outcome) -> Result<Vec<u8>, Stop> {
        let mut add = |text: &str| match self.has_colour() {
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
