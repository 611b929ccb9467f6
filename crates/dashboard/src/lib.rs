//! Shows a history of builds: as web pages, as one standalone page, or as a trace for Perfetto.
//!
//! It only reads. It knows spans, and nothing of how they came about or of how a farm is asked for
//! its status.
#![forbid(unsafe_code)]

mod kernels;
mod page;
mod perfetto;
mod server;
mod timeline;
mod view;

pub use page::standalone_page;
pub use perfetto::perfetto_trace;
pub use server::{Dashboard, FarmSource};

/// The builds of a history, the latest first.
pub fn summaries(history: &kfarm_telemetry::History) -> Vec<kfarm_telemetry::Summary> {
    view::Viewer::new(history.clone()).summaries()
}
