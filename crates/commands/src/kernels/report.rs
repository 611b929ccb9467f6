//! The report on a build's kernels, as `kfarm kernels --json` prints it and `--baseline` reads it.

use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The version of the JSON, which users keep to compare against.
pub(super) const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub kernels: Vec<Kernel>,
    /// The number of objects whose device code is compiled only at the link.
    #[serde(default)]
    pub objects_with_bitcode: usize,
}

/// A field that is `None` is known only to the cache in which the object was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// The object's path from the folder that was named, or else its own name.
    pub object: String,
    pub architecture: String,
    pub name: String,
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub registers: u32,
    /// Only AMD's kernels have these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scalar_registers: Option<u32>,
    pub spill_store_bytes: Option<u32>,
    pub spill_load_bytes: Option<u32>,
    pub stack_bytes: u32,
    pub shared_bytes: u32,
    /// The warps that fit on a multiprocessor, or AMD's waves on a SIMD.
    #[serde(default)]
    pub occupancy: Option<u32>,
    /// The time that the kernel's piece took. That piece has `piece_kernels` kernels.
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

impl Report {
    pub fn load(path: &Path) -> Result<Self, ReportError> {
        let text = kfarm_settings::read_text(path)
            .map_err(|error| ReportError::Unreadable(path.to_owned(), error.to_string()))?;
        let report: Self = serde_json::from_str(&text)
            .map_err(|error| ReportError::NotAReport(path.to_owned(), error.to_string()))?;
        if report.format != FORMAT {
            let cause = format!("this release knows no format {}", report.format);
            return Err(ReportError::NotAReport(path.to_owned(), cause));
        }
        Ok(report)
    }
}

impl Kernel {
    pub(super) fn place(&self) -> String {
        let file = self
            .file
            .as_ref()
            .unwrap_or(&self.object)
            .replace(char::is_control, "?");
        match self.line {
            Some(line) => format!("{file}:{line}"),
            None => file,
        }
    }

    pub(super) fn spill_bytes(&self) -> Option<u32> {
        Some(
            self.spill_store_bytes?
                .saturating_add(self.spill_load_bytes?),
        )
    }
}
