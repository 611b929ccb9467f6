//! What the stages of a compile add to its trace.

use kfarm_cache::{Area, DiskCache};
use kfarm_proto::{Digest, KernelReport, ModuleResult, ObjectReport, Origin};
use kfarm_telemetry::names::*;
use kfarm_toolchain::diagnostics;
use std::collections::HashSet;

const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_REASONS: usize = 40;

/// Runs `work` in a span with one attribute.
pub(crate) fn about<F: Future>(
    name: &str,
    key: &str,
    value: impl std::fmt::Display,
    work: F,
) -> impl Future<Output = F::Output> {
    let open = kfarm_telemetry::open(name);
    open.iter().for_each(|open| open.annotate(|span| _ = span.set(key, &value)));
    kfarm_telemetry::within(open, work)
}

pub(crate) fn note_diagnostics(printed: &[u8]) {
    kfarm_telemetry::annotate_root(|root| {
        let room = MAX_TEXT_BYTES.saturating_sub(root.text(DIAGNOSTICS).len()).min(printed.len());
        if room > 0 {
            let plain = diagnostics::without_colour(&printed[..room]);
            root.texts.entry(DIAGNOSTICS.to_owned()).or_default().push_str(&String::from_utf8_lossy(&plain));
        }
    });
}

/// The last reason sums the work up.
pub(crate) fn note_miss(reasons: &[String]) {
    kfarm_telemetry::annotate_root(|root| {
        let (first, rest) = reasons.split_at(reasons.len().min(MAX_REASONS));
        root.set(MISS_REASONS, first.iter().chain(rest.last()).cloned().collect::<Vec<_>>().join("\n"));
    });
}

fn add_kernels(kernels: &[KernelReport], was_compiled: impl Fn(&String) -> bool) {
    for kernel in kernels {
        let (Some(open), Some(usage)) = (kfarm_telemetry::open(KERNEL), &kernel.usage) else { return };
        let (function, line) =
            kfarm_ir::kernel_origin(&usage.name).unwrap_or_else(|| (kfarm_ir::demangle(&usage.name), 0));
        open.annotate(|span| {
            span.set(KERNEL, function).count(LINE, line).set(ARCHITECTURE, &kernel.architecture);
            span.set(CACHE, if was_compiled(&usage.name) { "miss" } else { "hit" })
                .count(SECONDS, kernel.millis as f64 / 1e3);
            // Only ptxas gives figures.
            if kernel.piece_kernels > 0 {
                span.count(KERNELS, kernel.piece_kernels)
                    .count(REGISTERS, usage.registers)
                    .count(SPILL_BYTES, usage.spill_store_bytes);
                span.count(SHARED_BYTES, usage.shared_bytes).count(STACK_BYTES, usage.stack_bytes);
            }
            for (key, text) in [(FILE, kernel.file.clone()), (REPAIRS, kernel.repairs.join(","))] {
                span.texts.extend((!text.is_empty()).then(|| (key.to_owned(), text)));
            }
        });
    }
}

pub(crate) fn note_kernels(kernels: &[KernelReport], modules: &[ModuleResult]) {
    let pieces = modules.iter().flat_map(|module| &module.pieces);
    let compiled =
        pieces.filter(|piece| piece.outcome.as_ref().is_some_and(|outcome| outcome.origin() != Origin::Cache));
    let compiled: HashSet<&String> = compiled.flat_map(|piece| &piece.kernels).collect();
    add_kernels(kernels, |name| compiled.contains(name));
}

/// Counts as a use of the object's report. Only in a traced build is it worth a hit's time to list its kernels.
pub(crate) async fn note_hit(cache: &DiskCache, report: &Digest) -> Option<()> {
    if std::env::var_os(kfarm_telemetry::TRACEPARENT).is_none() {
        return cache.touch_record(Area::Objects, report).await.ok().map(drop);
    }
    add_kernels(&cache.read_record::<ObjectReport>(Area::Objects, report).await?.kernels, |_| false);
    Some(())
}
