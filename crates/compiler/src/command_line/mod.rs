//! What can be told from the user's words without starting the driver.
//!
//! The driver alone parses the command line. A wrong guess here costs a `-###` or a missed
//! speed-up, never an object.

mod colour;
mod in_steps;
mod intent;
mod outputs;
mod precompiled;
mod words;

pub use precompiled::{CLANG_AST_MAGIC, OWN_HEADER_END, Precompiled};
pub use words::CommandLine;
