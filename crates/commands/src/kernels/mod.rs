//! `kfarm kernels`: what each kernel of an object or a build uses of the GPU, and whether that got
//! worse.

mod compare;
mod gather;
mod report;
mod table;

pub use compare::{Comparison, compare};
pub use gather::gather;
pub use report::{Kernel, Report, ReportError};
