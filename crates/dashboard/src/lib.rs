//! Shows a history of builds: as web pages, as one standalone page, or as a trace for Perfetto. It
//! also compares builds, and gives advice on them.
//!
//! It only reads. It knows spans, and nothing of how they came about or of how a farm is asked for
//! its status.
#![forbid(unsafe_code)]

mod advice;
mod commands;
mod comparison;
mod kernels;
mod page;
mod perfetto;
mod server;
mod timeline;
mod view;

pub use advice::Advice;
pub use comparison::Comparison;
pub use page::standalone_page;
pub use perfetto::perfetto_trace;
pub use server::{Dashboard, FarmSource, NoStatus};
pub use view::Viewer;
