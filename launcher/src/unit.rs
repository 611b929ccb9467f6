//! One source file's way to an object: the manifest, or else frontends and then the host backend beside the pieces.

use crate::assemble::{self, result_of};
use crate::blame::kernel_title;
use crate::executor::Executor;
use crate::kernels::record;
use crate::manifest::ManifestLookup;
use crate::outputs::Destination;
use crate::session::Session;
use crate::stats::StatsDelta;
use crate::error::{MISSING_BLOB, CompileError};
use crate::table_guess::TableGuess;
use crate::trace;
use futures::future::{Either, MaybeDone, OptionFuture, maybe_done, select, try_join_all};
use kfarm_agent::facts::Start;
use kfarm_agent::frontends::{Frontends, Source};
use kfarm_ir::Aliases;
use kfarm_proto::{Digest, Facts, FrontendsResult, Identity, ModuleResult, ObjectReport, Origin, Outcome, Pass};
use kfarm_telemetry::names::ARCHITECTURE;
use kfarm_toolchain::Unit;
use kfarm_toolchain::diagnostics::{self, Merger};
use prost::Message;
use std::collections::HashMap;
use std::path::Path;
use std::pin::{Pin, pin};
use std::time::Instant;

#[derive(Default)]
pub(crate) struct Compiled {
    pub object: Vec<u8>,
    pub split_debug: Option<Vec<u8>>,
    /// One for each pass.
    pub depfiles: Vec<Vec<u8>>,
    pub diagnostics: Vec<u8>,
    pub delta: StatsDelta,
    /// What the frontends saw. Absent after a hit, like the rest.
    pub facts: Option<Facts>,
    /// The name of its `ObjectReport`.
    pub report: Option<Digest>,
    /// What had to be compiled, in words.
    pub work: Vec<String>,
}

pub(crate) struct UnitCompile<'a> {
    pub unit: &'a Unit,
    pub executor: &'a Executor<'a>,
    pub session: &'a Session<'a>,
}

fn merged<'a>(passes: impl IntoIterator<Item = &'a Pass>) -> Merger {
    let mut merger = Merger::default();
    passes.into_iter().for_each(|pass| merger.add(&pass.diagnostics));
    merger
}

async fn output_of<F: Future>(mut begun: Pin<Box<MaybeDone<F>>>) -> Option<F::Output> {
    (&mut begun).await;
    begun.as_mut().take_output()
}

fn work(modules: &[ModuleResult], host: &Outcome) -> Vec<String> {
    let was_compiled = |outcome: Option<&Outcome>| outcome.is_some_and(|outcome| outcome.origin() != Origin::Cache);
    let pieces = || modules.iter().flat_map(|module| &module.pieces);
    let describe = |kernel: &String| {
        let line = kfarm_ir::kernel_origin(kernel).map(|(_, line)| format!(" at line {line}")).unwrap_or_default();
        format!("compiled {}{line}", kernel_title(kernel))
    };
    let compiled = pieces().filter(|piece| was_compiled(piece.outcome.as_ref())).flat_map(|piece| &piece.kernels);
    let mut lines: Vec<String> = compiled.map(describe).collect();
    let reused = pieces().map(|piece| piece.kernels.len()).sum::<usize>() - lines.len();
    lines.push(format!(
        "reused {reused} kernels, and {} the host code",
        if was_compiled(Some(host)) { "compiled" } else { "reused" }
    ));
    lines
}

impl UnitCompile<'_> {
    pub async fn run(&self, identity: &Identity, to: &Destination) -> Result<Compiled, CompileError> {
        let (slot, start) =
            (ManifestLookup::new(self.session, &Digest::of(&identity.encode_to_vec()), &self.unit.source), Instant::now());
        if let Some(slot) = &slot
            && let Some(hit) = self.find(slot, to).await
        {
            return Ok(hit);
        }
        let compiled = if self.unit.devices.is_empty() { self.plain().await } else { self.compile().await };
        let compiled = compiled.map_err(|error| match error {
            CompileError::Limit { message, variable } => {
                let source = self.unit.source.display();
                CompileError::Rejected(
                    format!("{source}: error: {message}\n{source}: note: raise {variable} to allow more\n").into(),
                )
            }
            other => other,
        })?;
        if let Some(slot) = slot.filter(|_| self.executor.has_same_tools()) {
            slot.keep(identity, to, &compiled, start.elapsed().as_millis() as u64).await;
        }
        Ok(compiled)
    }

    async fn find(&self, slot: &ManifestLookup<'_>, to: &Destination) -> Option<Compiled> {
        if let Some(hit) = slot.find(to).await {
            return Some(hit);
        }
        to.depfile.as_ref()?;
        slot.adapt(to, async { self.frontends(self.session.folder().ok()?.path()).depfiles().await }).await?;
        slot.find(to).await
    }

    pub async fn compile(&self) -> Result<Compiled, CompileError> {
        if let Some(mut shared) = self.executor.frontends(self.unit, false).await? {
            let rest = (shared.passes.split_off(1), shared.facts.take());
            match self.finish(&shared, async { Ok(rest) }).await {
                // The modules were on the farm alone, and it has lost them or been lost.
                Err(CompileError::Fallback(fallback)) if fallback.code == MISSING_BLOB => {}
                ended => return ended,
            }
        }
        let (folder, start) = (self.session.folder()?, Start::now(".".as_ref()));
        let frontends = self.frontends(folder.path());
        let tables = self.session.cache.as_ref().and_then(|cache| TableGuess::new(cache, self.unit));
        // A wrong guess must not take a core from other work.
        let guess = OptionFuture::from(tables.as_ref().map(TableGuess::guess))
            .await
            .flatten()
            .filter(|_| self.session.slots.has_idle(2));
        let mut early = Box::pin(maybe_done(OptionFuture::from(
            guess.as_deref().map(|table| frontends.unnamed_devices(Some(table))),
        )));
        let (pass, host) = match select(pin!(frontends.host()), &mut early).await {
            Either::Left((ended, _)) => ended?,
            Either::Right(((), host)) => host.await?,
        };
        let Some(host) = host else { return Err(CompileError::Rejected(pass.diagnostics.into())) };
        let early = Some(early).filter(|_| guess.is_some() && guess == host.table);
        if let Some((tables, table)) = tables.zip(host.table.as_ref()) {
            tables.keep(table).await;
        }
        let rest = async {
            let devices = match OptionFuture::from(early.map(output_of)).await.flatten().flatten() {
                Some(passes) => frontends.name(&host, passes?).await?,
                None => frontends.devices(&host).await?,
            };
            let all: Vec<Pass> = [&pass].into_iter().chain(&devices).cloned().collect();
            let facts = all.iter().all(|pass| pass.output.is_some()).then(|| frontends.facts(&all, start, false));
            Ok((devices, facts.transpose()?))
        };
        self.finish(&host.result(pass.clone()), rest).await
    }

    pub fn source(&self) -> Source {
        Source::of_unit(self.unit)
    }

    pub fn frontends<'f>(&'f self, scratch: &'f Path) -> Frontends<'f> {
        let Session { slots, settings, .. } = self.session;
        Frontends {
            source: self.source(),
            scratch,
            store: self.executor.store(),
            slots,
            limits: settings.limits,
            readable: None,
        }
    }

    /// The text of each device's module.
    pub async fn device_modules(&self) -> Result<Vec<String>, CompileError> {
        let folder = self.session.folder()?;
        let frontends = self.frontends(folder.path());
        let (pass, host) = frontends.host().await?;
        let mut modules = Vec::new();
        for pass in frontends.devices(&host.ok_or_else(|| CompileError::Rejected(pass.diagnostics.into()))?).await? {
            let module = pass.output.ok_or_else(|| CompileError::Rejected(pass.diagnostics.into()))?;
            modules.push(String::from_utf8_lossy(&self.executor.store().blob(Some(&module)).await?).into_owned());
        }
        Ok(modules)
    }

    /// `front` has the host pass alone, since the host backend does not wait for the `rest`.
    async fn finish(
        &self,
        front: &FrontendsResult,
        rest: impl Future<Output = Result<(Vec<Pass>, Option<Facts>), CompileError>>,
    ) -> Result<Compiled, CompileError> {
        let (host, devices) = (&front.passes[0], &self.unit.devices);
        let device_code = async {
            let (passes, facts) = rest.await?;
            let modules: Option<Vec<&Digest>> = passes.iter().map(|pass| pass.output.as_ref()).collect();
            let modules = modules.ok_or_else(|| CompileError::Rejected(merged([host].into_iter().chain(&passes)).finish()))?;
            let requests = try_join_all(
                devices.iter().zip(modules).map(|(device, module)| self.request(device, module, front.unit)),
            )
            .await?;
            let endings = devices.iter().zip(&requests).map(|(device, request)| {
                trace::about(
                    "device code",
                    ARCHITECTURE,
                    device.architecture(),
                    self.device_code(device, request, &front.entries),
                )
            });
            let endings = try_join_all(endings).await?;
            Ok::<_, CompileError>((passes, facts, requests, endings))
        };
        let ((device_passes, facts, requests, endings), early) =
            futures::try_join!(device_code, self.early_host_code(host))?;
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
        let embedding = kfarm_telemetry::open("embed");
        for (device, module) in devices.iter().zip(&modules) {
            images.extend(self.images(device, module, &front.entries).await?);
            report.kernels.extend(record::describe(module, device.architecture(), &files));
        }
        let aliases = Aliases::of(&front.entries);
        let (object, code) = self.embed(host, early, &aliases, &kfarm_image::pack(&images)).await?;
        drop(embedding);
        trace::note_kernels(&report.kernels, &modules);
        let key = record::key(&images);
        record::keep(self.session.cache.as_ref(), &key, &report).await;
        let of_host = aliases.restored(&result_of(Some(&code.outcome))?.diagnostics);
        let mut diagnostics = self.diagnostics(merged(passes()), &modules, &of_host)?;
        diagnostics.extend(self.remarks(&modules, &files).await.bytes());
        let mut delta = StatsDelta::of_compile(&self.unit.source, Some(&code.outcome), &modules);
        delta.kernels = report.kernels;
        Ok(Compiled {
            object,
            split_debug: code.split_debug,
            depfiles: passes().map(|pass| pass.depfile.to_vec()).collect(),
            diagnostics,
            delta,
            facts,
            report: Some(key),
            work: work(&modules, &code.outcome),
        })
    }

    pub fn has_colour(&self) -> bool {
        self.unit.frontend_flags.iter().any(|flag| flag == "-fcolor-diagnostics")
    }

    /// Adds the backends' warnings, which are stored with colour, to the frontends'.
    fn diagnostics(&self, mut merger: Merger, modules: &[ModuleResult], host: &str) -> Result<Vec<u8>, CompileError> {
        let mut add = |text: &str| match self.has_colour() {
            true => merger.add(text.as_bytes()),
            false => merger.add(&diagnostics::without_colour(text.as_bytes())),
        };
        for piece in modules.iter().flat_map(|module| &module.pieces) {
            add(&assemble::restorer(piece)(&result_of(piece.outcome.as_ref())?.diagnostics));
        }
        add(host);
        Ok(merger.finish())
    }
}
