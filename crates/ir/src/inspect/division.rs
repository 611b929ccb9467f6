//! Reads a division or remainder of integers that are wider than 64 bits.

use crate::code::{self, Instruction};
use crate::types;

pub(crate) struct Division<'a> {
    pub bits: u64,
    /// The type of the operands: an integer, or a vector of them.
    pub of: &'a str,
    pub left: &'a str,
    pub right: &'a str,
}

impl<'a> Division<'a> {
    pub fn parse(instruction: &Instruction<'a>) -> Option<Self> {
        let mut clauses = instruction
            .clauses()
            .filter(|_| matches!(instruction.opcode, "sdiv" | "udiv" | "srem" | "urem"));
        let (of, left) = code::typed(clauses.next()?.trim_start_matches("exact "));
        let bits = types::integer_bits(types::elements(of).map_or(of, |(_, element)| element))?;
        if bits > 64 {
            Some(Self {
                bits,
                of,
                left,
                right: clauses.next()?,
            })
        } else {
            None
        }
    }
}
