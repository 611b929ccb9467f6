//! The syntax of PTX: declarations, and instructions as an opcode with operands. `decode` gives
//! them their meaning.

mod body;
mod declarations;
mod syntax;
mod tokens;
mod variables;

pub use declarations::parse;
pub use syntax::*;
