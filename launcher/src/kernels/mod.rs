//! `kfarm kernels`: what each kernel of an object or a build uses of the GPU, and whether that got worse.

mod compare;
pub(crate) mod record;

pub use compare::{Comparison, compare};

use crate::link::inputs::{self, Input};
use kfarm_cache::DiskCache;
use kfarm_ir::{demangle, kernel_origin};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

/// The version of the JSON, which users keep to compare against.
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub kernels: Vec<Kernel>,
    /// Objects whose device code is compiled only at the link.
    #[serde(default)]
    pub objects_with_bitcode: usize,
}

/// What is `None` is known only to the cache in which the object was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// From the folder that was named, or the file's own name.
    pub object: String,
    pub architecture: String,
    pub name: String,
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub registers: u32,
    pub spill_store_bytes: Option<u32>,
    pub spill_load_bytes: Option<u32>,
    pub stack_bytes: u32,
    pub shared_bytes: u32,
    /// What its piece took, which has `piece_kernels` kernels.
    pub compile_seconds: Option<f64>,
    pub piece_kernels: Option<u32>,
    pub repairs: Option<Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, String),
    #[error("{} holds no offload code", .0.display())]
    NoDeviceCode(PathBuf),
    #[error("{} is not a report from `kfarm kernels --json`: {}", .0.display(), .1)]
    NotAReport(PathBuf, String),
}

/// Links are not followed, so the walk ends. CMake's own trial objects are no part of a build.
fn objects_in(folder: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_dir() && entry.file_name() != "CMakeScratch" {
            objects_in(&path, found)?;
        } else if kind.is_file() && path.extension().is_some_and(|extension| extension == "o") {
            found.push(path);
        }
    }
    Ok(())
}

pub(crate) async fn kernels_of(
    input: &Input,
    object: &str,
    cache: Option<&DiskCache>,
) -> Result<Vec<Kernel>, kfarm_image::Error> {
    let recorded = record::find(cache, &input.images).await.unwrap_or_default().kernels;
    let mut kernels = Vec::new();
    for image in input.images.iter().filter(|image| image.is_elf()) {
        for found in kfarm_image::resources(&image.bytes)?.kernels {
            let labelled = image.property("arch").filter(|label| !label.is_empty());
            let is_it = |at: &&kfarm_proto::KernelReport| {
                labelled.is_none_or(|label| at.architecture == label)
                    && at.usage.as_ref().is_some_and(|usage| usage.name == found.name)
            };
            let record = recorded.iter().find(is_it);
            let usage = record.and_then(|record| record.usage.as_ref());
            let origin = kernel_origin(&found.name);
            kernels.push(Kernel {
                object: object.to_owned(),
                architecture: labelled.or(record.map(|record| &*record.architecture)).unwrap_or_default().to_owned(),
                function: origin.clone().map_or_else(|| demangle(&found.name), |(function, _)| function),
                file: record.map(|record| record.file.clone()).filter(|file| !file.is_empty()),
                line: origin.map(|(_, line)| line),
                registers: found.registers,
                spill_store_bytes: usage.map(|usage| usage.spill_store_bytes),
                spill_load_bytes: usage.map(|usage| usage.spill_load_bytes),
                stack_bytes: found.stack_bytes,
                shared_bytes: found.shared_bytes,
                compile_seconds: record.map(|record| record.millis as f64 / 1e3),
                piece_kernels: record.map(|record| record.piece_kernels),
                repairs: record.map(|record| record.repairs.clone()),
                name: found.name,
            });
        }
    }
    Ok(kernels)
}

impl Report {
    /// `path` is an object, an archive, a program, or a folder with objects in it.
    pub async fn of(path: &Path, cache: Option<&DiskCache>) -> Result<Self, ReportError> {
        let unreadable =
            |path: &Path, error: &dyn fmt::Display| ReportError::Unreadable(path.to_owned(), error.to_string());
        let (mut files, mut base) = (Vec::new(), path);
        if path.is_dir() {
            objects_in(path, &mut files).map_err(|error| unreadable(path, &error))?;
        } else {
            (files, base) = (vec![path.to_owned()], path.parent().unwrap_or(path));
        }
        let (mut report, mut has_device_code) =
            (Self { format: FORMAT, kernels: Vec::new(), objects_with_bitcode: 0 }, false);
        for file in files {
            for input in inputs::read(&file).map_err(|error| unreadable(&file, &error))? {
                let object = input.title(base);
                report
                    .kernels
                    .extend(kernels_of(&input, &object, cache).await.map_err(|error| unreadable(&file, &error))?);
                report.objects_with_bitcode +=
                    usize::from(input.is_bitcode || input.images.iter().any(|image| !image.is_elf()));
                has_device_code = true;
            }
        }
        report.kernels.sort_by_cached_key(|at| {
            (at.object.clone(), at.architecture.clone(), at.file.clone(), at.line, at.function.clone(), at.name.clone())
        });
        if has_device_code { Ok(report) } else { Err(ReportError::NoDeviceCode(path.to_owned())) }
    }

    pub fn load(path: &Path) -> Result<Self, ReportError> {
        let bytes = std::fs::read(path).map_err(|error| ReportError::Unreadable(path.to_owned(), error.to_string()))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let report: Self = serde_json::from_slice(json)
            .map_err(|error| ReportError::NotAReport(path.to_owned(), error.to_string()))?;
        match report.format {
            FORMAT => Ok(report),
            other => Err(ReportError::NotAReport(path.to_owned(), format!("this release knows no format {other}"))),
        }
    }
}

impl Kernel {
    pub(crate) fn place(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}", self.file.as_ref().unwrap_or(&self.object)).replace(char::is_control, "?")
    }

    pub(crate) fn spill_bytes(&self) -> Option<u32> {
        Some(self.spill_store_bytes?.saturating_add(self.spill_load_bytes?))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |value: Option<String>| value.unwrap_or_else(|| "?".to_owned());
        let row = |at: &Kernel| {
            let repairs = at.repairs.as_ref().map(|all| if all.is_empty() { "-".to_owned() } else { all.join(",") });
            let (spills, seconds) =
                (at.spill_bytes().map(|bytes| bytes.to_string()), at.compile_seconds.map(|time| format!("{time:.2}")));
            let [registers, stack, shared] =
                [at.registers, at.stack_bytes, at.shared_bytes].map(|number| number.to_string());
            [
                at.place(),
                at.architecture.clone(),
                registers,
                known(spills),
                stack,
                shared,
                known(seconds),
                known(repairs),
                at.function.clone(),
            ]
        };
        let titles = ["source", "arch", "registers", "spills", "stack", "shared", "seconds", "repairs", "function"];
        let rows: Vec<_> = [titles.map(str::to_owned)].into_iter().chain(self.kernels.iter().map(row)).collect();
        let widths: [usize; 8] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for row in &rows {
            for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
                let cell = cell.replace(char::is_control, "?");
                if (2..7).contains(&column) {
                    write!(out, "{cell:>width$}  ")?
                } else {
                    write!(out, "{cell:<width$}  ")?
                }
            }
            writeln!(out, "{}", row[8].replace(char::is_control, "?"))?;
        }
        Ok(())
    }
}
