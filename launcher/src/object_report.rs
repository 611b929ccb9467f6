//! The cache's record of an object's kernels. It holds what cannot be in the object, whose bytes
//! must not depend on time or place.

use crate::device_code::{CompiledPiece, DeviceCode};
use kfarm_cache::{Area, DiskCache};
use kfarm_image::Image;
use kfarm_proto::{Digest, KernelReport, KernelUsage, ObjectReport};
use kfarm_target::{KernelResources, Target};
use kfarm_telemetry::OrLog;
use std::collections::{BTreeSet, HashMap};

/// The file of each kernel's pragma, by the kernel's name.
pub type KernelFiles<'a> = HashMap<&'a str, &'a str>;

fn key(images: &[Image]) -> Digest {
    let digests: Vec<Digest> = images
        .iter()
        .map(|image| Digest::of(&image.bytes))
        .collect();
    Digest::of_all(&digests)
}

/// Only machine code for a GPU has figures, but the files of other kernels are worth keeping too.
fn usage(piece: &CompiledPiece) -> Vec<KernelUsage> {
    if !piece.result.kernels.is_empty() {
        return piece.result.kernels.clone();
    }
    piece
        .kernels
        .iter()
        .map(|name| KernelUsage {
            name: name.clone(),
            ..KernelUsage::default()
        })
        .collect()
}

pub(crate) fn describe(
    code: &DeviceCode,
    architecture: &str,
    files: &KernelFiles<'_>,
) -> Vec<KernelReport> {
    let mut kernels = Vec::new();
    for piece in &code.pieces {
        for usage in usage(piece) {
            let repairs = piece
                .result
                .repairs
                .iter()
                .filter(|repair| repair.kernels.contains(&usage.name));
            let repairs: BTreeSet<String> = repairs.map(|repair| repair.code.clone()).collect();
            let resources = KernelResources {
                registers: usage.registers,
                ..KernelResources::default()
            };
            kernels.push(KernelReport {
                occupancy: Target::occupancy_on(architecture, &resources),
                architecture: architecture.to_owned(),
                file: files.get(usage.name.as_str()).unwrap_or(&"").to_string(),
                millis: piece.result.millis,
                piece_kernels: piece.result.kernels.len() as u32,
                repairs: repairs.into_iter().collect(),
                usage: Some(usage),
                is_bitcode: false,
            });
        }
    }
    kernels
}

/// Gives each kernel the figures that it has in a linked program. Only those count its callees'
/// stack, and the shared variables that it has in common with other functions.
pub(crate) fn take_linked_figures(kernels: &mut [KernelReport], images: &[Image]) {
    let mut linked: HashMap<String, Vec<(Option<&str>, KernelResources)>> = HashMap::new();
    for image in images {
        let resources = kfarm_image::resources(&image.bytes).or_log("an image has no figures");
        for found in resources.unwrap_or_default().kernels {
            let copies = linked.entry(found.name.clone()).or_default();
            copies.push((image.property("arch"), found));
        }
    }
    for kernel in kernels {
        let Some(usage) = &mut kernel.usage else {
            continue;
        };
        let Some(copies) = linked.get_mut(&usage.name) else {
            continue;
        };
        // Images without a label come in the order of their architectures, as the kernels do.
        let fits = |label: Option<&str>| {
            label.is_none_or(|label| label.is_empty() || label == kernel.architecture)
        };
        if let Some(place) = copies.iter().position(|(label, _)| fits(*label)) {
            let (_, found) = copies.remove(place);
            kernel.occupancy = Target::occupancy_on(&kernel.architecture, &found);
            usage.registers = found.registers;
            usage.stack_bytes = found.stack_bytes;
            usage.shared_bytes = found.shared_bytes;
        }
    }
}

/// Stores the report of the object with these images, and returns its key.
pub(crate) async fn keep(
    cache: Option<&DiskCache>,
    images: &[Image],
    report: &ObjectReport,
) -> Digest {
    let key = key(images);
    if let Some(cache) = cache {
        // Without the record, `kfarm kernels` and a link's errors only say less.
        cache
            .write_record(Area::Objects, &key, report)
            .await
            .or_log("cannot keep the object's report");
    }
    key
}

pub async fn find(cache: Option<&DiskCache>, images: &[Image]) -> Option<ObjectReport> {
    cache?.read_record(Area::Objects, &key(images)).await
}
