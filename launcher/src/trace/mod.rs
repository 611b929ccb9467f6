//! A launcher's trace, and that of a whole build. No fault of a history or a collector ever fails a
//! compile.

mod command;
mod inherit;
mod progress;
mod publish;
mod whole_build;

pub(crate) use command::command;
pub use whole_build::WholeBuild;
