//! What a launcher tells the batch that it is part of.

use crate::session::Session;
use kfarm_proto::KernelReport;
use kfarm_telemetry::OrLog;
use kfarm_telemetry::stats::Stats;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::Path;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepReport {
    pub stats: Stats,
    /// The kernels that were compiled or reused one by one. A hit lists none.
    pub kernels: Vec<KernelTime>,
}

/// The field names are those of a batch's JSON and of its journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelTime {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub architecture: String,
    /// The time that the kernel's piece took.
    pub seconds: f64,
}

impl From<KernelReport> for KernelTime {
    fn from(kernel: KernelReport) -> Self {
        let name = kernel.usage.unwrap_or_default().name;
        let (function, line) = kfarm_ir::function_and_line(&name);
        Self {
            function,
            file: kernel.file,
            line,
            architecture: kernel.architecture,
            seconds: kernel.millis as f64 / 1e3,
        }
    }
}

impl StepReport {
    pub(crate) fn of(session: &Session<'_>) -> Self {
        let total = session.total.borrow();
        Self {
            stats: total.stats.clone(),
            kernels: total
                .kernels
                .iter()
                .cloned()
                .map(KernelTime::from)
                .collect(),
        }
    }

    /// Adds the reports that `append` has put into the file.
    pub(crate) fn add_from(&mut self, file: &Path) {
        let text = fs_err::read(file).or_log("no launcher behind the wrapper gave a report");
        let text = text.unwrap_or_default();
        for report in serde_json::Deserializer::from_slice(&text)
            .into_iter::<Self>()
            .flatten()
        {
            self.stats.add(&report.stats);
            self.kernels.extend(report.kernels);
        }
    }
}

/// For a launcher behind a wrapper, whose standard output is not the batch's.
pub(crate) fn append(session: &Session<'_>, file: &Path) {
    let line = serde_json::to_vec(&StepReport::of(session)).unwrap_or_default();
    let file = fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(file);
    file.and_then(|mut file| file.write_all(&line))
        .or_log("the batch gets no report");
}
