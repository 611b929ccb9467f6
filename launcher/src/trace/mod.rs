//! A launcher's trace, and that of a whole build. No fault of a history or a collector ever fails a compile.

mod command;
mod notes;
mod whole_build;

pub(crate) use command::command;
pub(crate) use notes::{about, note_diagnostics, note_hit, note_kernels, note_miss};
pub use whole_build::WholeBuild;

use std::time::Duration;

/// Names the file of the build that a launcher is part of. The process that set it passes the spans on.
const BUILD_LOG: &str = "KFARM_BUILD_LOG";

/// All that a collector or a coordinator that does not answer may add.
const PATIENCE: Duration = Duration::from_millis(200);
