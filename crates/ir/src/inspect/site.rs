//! A place in a module at which something was found.

use crate::code::Instruction;
use crate::module::SymbolId;

#[derive(Clone, Debug)]
pub struct Site<'a> {
    pub(crate) symbol: SymbolId,
    pub(crate) instruction: Option<Instruction<'a>>,
    /// What is there, as a noun with its article.
    pub what: String,
    /// Whether the construct is there may depend on an argument's value.
    pub is_doubtful: bool,
}

impl<'a> Site<'a> {
    pub(super) fn in_function(
        symbol: SymbolId,
        instruction: Instruction<'a>,
        what: String,
    ) -> Self {
        Self {
            symbol,
            instruction: Some(instruction),
            what,
            is_doubtful: false,
        }
    }
}
