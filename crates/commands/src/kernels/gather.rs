//! Reads the kernels of objects from their images, and adds what the cache knows of them.

use super::report::{FORMAT, Kernel, Report, ReportError};
use kfarm_cache::DiskCache;
use kfarm_image::{Image, Models};
use kfarm_launcher::link::inputs::{self, Input};
use kfarm_launcher::object_report;
use kfarm_proto::KernelReport;
use kfarm_target::{KernelResources, Target};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// `path` is an object, an archive, a program, or a folder with objects in it.
pub async fn gather(path: &Path, cache: Option<&DiskCache>) -> Result<Report, ReportError> {
    let (files, base) = if path.is_dir() {
        (
            objects_in(path).map_err(|error| unreadable(path, error))?,
            path,
        )
    } else {
        (vec![path.to_owned()], path.parent().unwrap_or(path))
    };
    let mut report = Report {
        format: FORMAT,
        kernels: Vec::new(),
        objects_with_bitcode: 0,
    };
    let mut has_device_code = false;
    for file in files {
        for input in inputs::read(&file, Models::All).map_err(|error| unreadable(&file, error))? {
            let kernels = kernels_of(&input, &input.title(base), cache).await;
            report
                .kernels
                .extend(kernels.map_err(|error| unreadable(&file, error))?);
            if input.is_bitcode || !input.images.iter().all(Image::is_elf) {
                report.objects_with_bitcode += 1;
            }
            has_device_code = true;
        }
    }
    if !has_device_code {
        return Err(ReportError::NoDeviceCode(path.to_owned()));
    }
    report.kernels.sort_by(|a, b| sort_key(a).cmp(&sort_key(b)));
    Ok(report)
}

fn sort_key(kernel: &Kernel) -> impl Ord {
    (
        &kernel.object,
        &kernel.architecture,
        &kernel.file,
        kernel.line,
        &kernel.function,
        &kernel.name,
    )
}

fn unreadable(path: &Path, error: impl Display) -> ReportError {
    ReportError::Unreadable(path.to_owned(), error.to_string())
}

/// CMake's own trial objects are no part of a build.
fn objects_in(folder: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let mut objects = Vec::new();
    for entry in WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "CMakeScratch")
    {
        let entry = entry?;
        if entry.file_type().is_file() && entry.path().extension() == Some("o".as_ref()) {
            objects.push(entry.into_path());
        }
    }
    Ok(objects)
}

async fn kernels_of(
    input: &Input,
    object: &str,
    cache: Option<&DiskCache>,
) -> Result<Vec<Kernel>, kfarm_image::Error> {
    let records = object_report::find(cache, &input.images)
        .await
        .unwrap_or_default()
        .kernels;
    let mut kernels = Vec::new();
    for image in input.images.iter().filter(|image| image.is_elf()) {
        // The images of a linked program may have no label.
        let label = image.property("arch").unwrap_or_default();
        for found in kfarm_image::resources(&image.bytes)?.kernels {
            let mut kernel = Kernel {
                object: object.to_owned(),
                architecture: label.to_owned(),
                ..from_image(found.clone())
            };
            if let Some(record) = records.iter().find(|record| describes(record, &kernel)) {
                add_record(&mut kernel, record);
            }
            kernel.occupancy = Target::occupancy_on(&kernel.architecture, &found);
            kernels.push(kernel);
        }
    }
    Ok(kernels)
}

fn from_image(found: KernelResources) -> Kernel {
    let (function, line) = kfarm_ir::function_and_line(&found.name);
    Kernel {
        function,
        line: Some(line).filter(|&line| line > 0),
        registers: found.registers,
        scalar_registers: found.scalar_registers,
        spill_store_bytes: found.spill_bytes,
        spill_load_bytes: found.spill_bytes.map(|_| 0),
        stack_bytes: found.stack_bytes,
        shared_bytes: found.shared_bytes,
        name: found.name,
        ..Kernel::default()
    }
}

fn describes(record: &KernelReport, kernel: &Kernel) -> bool {
    (kernel.architecture.is_empty() || record.architecture == kernel.architecture)
        && record
            .usage
            .as_ref()
            .is_some_and(|usage| usage.name == kernel.name)
}

fn add_record(kernel: &mut Kernel, record: &KernelReport) {
    kernel.architecture.clone_from(&record.architecture);
    if !record.file.is_empty() {
        kernel.file = Some(record.file.clone());
    }
    if let Some(usage) = &record.usage {
        kernel.spill_store_bytes = Some(usage.spill_store_bytes);
        kernel.spill_load_bytes = Some(usage.spill_load_bytes);
    }
    kernel.compile_seconds = Some(record.millis as f64 / 1e3);
    kernel.piece_kernels = Some(record.piece_kernels);
    kernel.repairs = Some(record.repairs.clone());
}
