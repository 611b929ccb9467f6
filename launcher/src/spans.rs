//! What the stages of a compile add to its trace.

use crate::device_code::DeviceCode;
use kfarm_cache::{Area, DiskCache};
use kfarm_compiler::{CommandLine, diagnostics};
use kfarm_process::Spool;
use kfarm_proto::{Digest, KernelReport, KernelUsage, ObjectReport, Origin, Span};
use kfarm_telemetry::OrLog;
use kfarm_telemetry::names::*;
use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;

const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_REASONS: usize = 40;

/// Names the program for a launcher in the place of its device linker, whose own output is a temporary file.
pub(crate) const LINKED_PROGRAM: &str = "KFARM_LINKED_PROGRAM";

/// The output that the user asked for.
pub(crate) fn output(command: &CommandLine) -> Option<PathBuf> {
    let program = std::env::var_os(LINKED_PROGRAM).map(PathBuf::from);
    program.or(command.stock.value_of("-o").map(PathBuf::from))
}

/// The source, or else the output, by which a trace knows a command.
pub(crate) fn subject(command: &CommandLine) -> String {
    let stock = &command.stock;
    let file = command.source().or(output(command));
    file.as_ref()
        .unwrap_or(&stock.program)
        .display()
        .to_string()
}

/// Runs `work` in a span with one attribute.
pub(crate) fn about<F: Future>(
    name: &str,
    key: &str,
    value: impl Display,
    work: F,
) -> impl Future<Output = F::Output> {
    kfarm_telemetry::within(kfarm_telemetry::open_with(name, key, value), work)
}

/// For messages that a tool has printed itself.
pub(crate) fn note_relayed(messages: &Spool) {
    note_diagnostics(&messages.read(0, MAX_TEXT_BYTES as u64).unwrap_or_default());
}

pub(crate) fn note_diagnostics(printed: &[u8]) {
    kfarm_telemetry::annotate_root(|root| {
        let room = MAX_TEXT_BYTES
            .saturating_sub(root.text(DIAGNOSTICS).len())
            .min(printed.len());
        if room > 0 {
            let plain = diagnostics::without_colour(&printed[..room]);
            root.texts
                .entry(DIAGNOSTICS.to_owned())
                .or_default()
                .push_str(&String::from_utf8_lossy(&plain));
        }
    });
}

/// Notes why the source manifest missed. The last reason sums the work up, so it is always kept.
pub(crate) fn note_miss(reasons: &[String]) {
    let (first, rest) = reasons.split_at(reasons.len().min(MAX_REASONS));
    let kept: Vec<&str> = first
        .iter()
        .chain(rest.last())
        .map(String::as_str)
        .collect();
    kfarm_telemetry::annotate_root(|root| {
        root.set(MISS_REASONS, kept.join("\n"));
    });
}

/// Notes in the span of the device code why it was not split, if it was not.
pub(crate) fn note_whole_module(code: &DeviceCode) {
    let Some(reason) = &code.whole_reason else {
        return;
    };
    let kernels: usize = code.pieces.iter().map(|piece| piece.kernels.len()).sum();
    kfarm_telemetry::annotate(|span| {
        span.set(WHOLE, &reason.code)
            .set(WHOLE_MESSAGE, &reason.message)
            .count(KERNELS, kernels as u32);
    });
}

/// The names of the kernels that did not come from the cache.
pub(crate) fn compiled_kernels(devices: &[DeviceCode]) -> HashSet<String> {
    let pieces = devices.iter().flat_map(|code| &code.pieces);
    let compiled = pieces.filter(|piece| piece.origin != Origin::Cache);
    compiled.flat_map(|piece| piece.kernels.clone()).collect()
}

/// Counts a hit as a use of its object's report. Listing the kernels is worth a hit's time only in
/// a traced build.
pub(crate) async fn note_hit(cache: &DiskCache, report: Option<&Digest>) {
    let Some(key) = report else { return };
    if std::env::var_os(kfarm_telemetry::TRACEPARENT).is_none() {
        cache
            .touch_record(Area::Objects, key)
            .await
            .or_log("cannot mark the object's report as used");
    } else if let Some(report) = cache.read_record::<ObjectReport>(Area::Objects, key).await {
        note_kernels(&report.kernels, &HashSet::new());
    }
}

/// Adds a span for each kernel. One that is still bitcode gets its span from the link.
pub(crate) fn note_kernels(kernels: &[KernelReport], compiled: &HashSet<String>) {
    for kernel in kernels.iter().filter(|kernel| !kernel.is_bitcode) {
        let (Some(open), Some(usage)) = (kfarm_telemetry::open(KERNEL), &kernel.usage) else {
            return;
        };
        open.annotate(|span| {
            span.set(
                CACHE,
                if compiled.contains(&usage.name) {
                    "miss"
                } else {
                    "hit"
                },
            );
            describe_kernel(span, kernel, usage);
        });
    }
}

fn describe_kernel(span: &mut Span, kernel: &KernelReport, usage: &KernelUsage) {
    let (function, line) = kfarm_ir::function_and_line(&usage.name);
    span.set(KERNEL, function).count(LINE, line);
    span.set(ARCHITECTURE, &kernel.architecture);
    span.count(SECONDS, kernel.millis as f64 / 1e3);
    // Only machine code for a GPU has figures.
    if kernel.piece_kernels > 0 {
        span.count(KERNELS, kernel.piece_kernels);
        span.count(REGISTERS, usage.registers);
        if let Some(count) = usage.scalar_registers {
            span.count(SCALAR_REGISTERS, count);
        }
        if let Some(count) = kernel.occupancy {
            span.count(OCCUPANCY, count);
        }
        span.count(SPILL_BYTES, usage.spill_store_bytes);
        span.count(SHARED_BYTES, usage.shared_bytes);
        span.count(STACK_BYTES, usage.stack_bytes);
    }
    if !kernel.file.is_empty() {
        span.set(FILE, &kernel.file);
    }
    if !kernel.repairs.is_empty() {
        span.set(REPAIRS, kernel.repairs.join(","));
    }
}
