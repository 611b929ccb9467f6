//! Keeps in the cache what cannot be in an object, whose bytes must not depend on time or place.

use crate::assemble::{restorer, result_of};
use kfarm_cache::{Area, DiskCache};
use kfarm_image::Image;
use kfarm_proto::{Digest, KernelReport, KernelUsage, ModuleResult, ObjectReport};
use std::collections::{BTreeSet, HashMap};

pub(crate) fn key<'a>(images: impl IntoIterator<Item = &'a Image>) -> Digest {
    Digest::of_all(&images.into_iter().map(|image| Digest::of(&image.bytes)).collect::<Vec<_>>())
}

pub(crate) fn describe(module: &ModuleResult, architecture: &str, files: &HashMap<&str, &str>) -> Vec<KernelReport> {
    let mut kernels = Vec::new();
    for piece in &module.pieces {
        let Ok(result) = result_of(piece.outcome.as_ref()) else { continue };
        let restore = restorer(piece);
        // Only ptxas gives figures, but the files of other kernels are worth keeping too.
        let unmeasured = piece.kernels.iter().filter(|_| result.kernels.is_empty());
        let unmeasured: Vec<_> =
            unmeasured.map(|name| KernelUsage { name: name.clone(), ..KernelUsage::default() }).collect();
        for usage in result.kernels.iter().chain(&unmeasured) {
            let repairs = result.repairs.iter().filter(|repair| repair.kernels.contains(&usage.name));
            let name = restore(&usage.name);
            kernels.push(KernelReport {
                architecture: architecture.to_owned(),
                file: files.get(name.as_str()).map(|file| file.to_string()).unwrap_or_default(),
                millis: result.millis,
                piece_kernels: result.kernels.len() as u32,
                repairs: repairs.map(|repair| repair.code.clone()).collect::<BTreeSet<_>>().into_iter().collect(),
                usage: Some(KernelUsage { name, ..usage.clone() }),
            });
        }
    }
    kernels
}

/// Without the record, reports and a link's errors only say less.
pub(crate) async fn keep(cache: Option<&DiskCache>, key: &Digest, report: &ObjectReport) {
    if let Some(cache) = cache {
        let _ = cache.write_record(Area::Objects, key, report).await;
    }
}

pub(crate) async fn find(cache: Option<&DiskCache>, images: &[Image]) -> Option<ObjectReport> {
    cache?.read_record(Area::Objects, &key(images)).await
}
