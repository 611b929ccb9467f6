//! Says which kernel and which line a failure, a repair or a hazard belongs to.

mod backend;
mod locate;
mod memory;
mod message;
mod printer;
mod source_map;

pub use backend::Blame;
pub(crate) use backend::verdict;
pub(crate) use locate::{place_variables, with_lines};
pub(crate) use message::Message;
pub use message::{kernel_title, undefined_symbol};
pub use printer::Printer;
pub use source_map::SourceMap;
