//! Turns a function's syntax into instructions that can be run: it lays the frame out and resolves
//! every name.

mod function;
mod opcode;
mod scope;
mod values;

pub use function::{Function, function};
pub use values::{Names, initialise};
