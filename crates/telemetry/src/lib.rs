//! What kfarm tells of its own work: the log, statistics, metrics and traces.
//!
//! This crate knows the names of spans and of their attributes. It does not know how anything is
//! compiled.
#![forbid(unsafe_code)]

mod build;
mod context;
mod critical_path;
mod history;
pub mod log;
pub mod meter;
pub mod metrics;
pub mod names;
mod or_log;
mod otlp;
mod progress;
mod recorder;
pub mod shared_folder;
pub mod stats;
mod tree;

pub use build::{Build, Summary};
pub use context::{Context, TRACEPARENT, is_id, new_id};
pub use critical_path::{BUILD_TOOL, LAUNCHER};
pub use history::{History, Log, Stored};
pub use or_log::OrLog;
pub use otlp::Exporter;
pub use progress::Progress;
pub use recorder::{
    Open, Process, adopt, annotate, annotate_root, current, now, open, open_spans, open_with,
    record, span, spans_so_far, within, work,
};
pub use tree::Tree;
