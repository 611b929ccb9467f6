//! Reads fences and atomic instructions.

use crate::code::{self, Instruction};
use crate::lex;
use crate::module::Module;

const ORDERINGS: [&str; 6] = [
    "unordered",
    "monotonic",
    "acquire",
    "release",
    "acq_rel",
    "seq_cst",
];

/// The widest atomic that every version of the backend has.
const WIDEST: u64 = 64;

#[derive(Debug, Default)]
pub(crate) struct Atomic<'a> {
    pub opcode: &'a str,
    /// The memory ordering. A compare-and-swap has two, of which this is the stronger.
    pub ordering: &'a str,
    /// The `syncscope`. It is empty for the whole system.
    pub scope: &'a str,
    pub value_type: &'a str,
    /// What a store stores.
    pub value: &'a str,
    pub pointer_type: &'a str,
    pub pointer: &'a str,
    alignment: Option<u64>,
}

fn without<'a>(text: &'a str, markers: &[&str]) -> &'a str {
    markers.iter().fold(text, |text, marker| {
        text.strip_prefix(marker).unwrap_or(text)
    })
}

impl<'a> Atomic<'a> {
    pub fn parse(instruction: &Instruction<'a>) -> Option<Self> {
        let Instruction {
            opcode, operands, ..
        } = *instruction;
        let is_access = matches!(opcode, "load" | "store") && operands.starts_with("atomic ");
        if !is_access && !matches!(opcode, "fence" | "atomicrmw" | "cmpxchg") {
            return None;
        }
        let mut atomic = Self {
            opcode,
            alignment: instruction.alignment(),
            ..Self::default()
        };
        let mut clauses: Vec<&str> = instruction
            .clauses()
            .filter(|clause| !clause.starts_with("align "))
            .collect();
        let last = clauses.last_mut()?;
        let markers: Vec<&str> = code::words(last)
            .filter(|word| ORDERINGS.contains(word) || word.starts_with("syncscope("))
            .collect();
        *last = last[..lex::span_in(last, markers.first()?).start].trim_end();
        atomic.ordering = ORDERINGS
            .into_iter()
            .rfind(|ordering| markers.contains(ordering))?;
        atomic.scope = markers[0].split('"').nth(1).unwrap_or_default();
        // The observer of a volatile access may be anywhere.
        if is_access && operands.starts_with("atomic volatile ") {
            atomic.scope = "";
        }
        let (value, pointer) = match (opcode, &clauses[..]) {
            ("fence", _) => return Some(atomic),
            ("load" | "store", [value, pointer]) => {
                (without(value, &["atomic ", "volatile "]), *pointer)
            }
            // The pointer of an update is of no use to any caller.
            (_, [_, .., value]) => (*value, ""),
            _ => return None,
        };
        (atomic.value_type, atomic.value) = code::typed(value);
        (atomic.pointer_type, atomic.pointer) = code::typed(pointer);
        Some(atomic)
    }

    pub fn is_ordered(&self) -> bool {
        !matches!(self.ordering, "unordered" | "monotonic")
    }

    pub fn is_access(&self) -> bool {
        matches!(self.opcode, "load" | "store")
    }

    pub fn is_update(&self) -> bool {
        matches!(self.opcode, "atomicrmw" | "cmpxchg")
    }

    pub fn is_wide(&self, module: &Module) -> bool {
        module
            .bits_of(self.value_type)
            .is_some_and(|bits| bits > WIDEST)
    }

    pub fn is_misaligned(&self, module: &Module) -> bool {
        module
            .bits_of(self.value_type)
            .zip(self.alignment)
            .is_some_and(|(bits, alignment)| alignment < bits / 8)
    }

    pub fn describe(&self, module: &Module) -> String {
        let Self {
            ordering,
            value_type,
            ..
        } = self;
        let ordering = if self.is_ordered() {
            ordering
        } else {
            "relaxed"
        };
        let article = if ordering.starts_with('a') { "an" } else { "a" };
        let misaligned = if self.is_misaligned(module) {
            "misaligned "
        } else {
            ""
        };
        match self.opcode {
            "fence" => format!("{article} {ordering} fence"),
            "cmpxchg" => {
                format!("{article} {ordering} compare-and-swap of {misaligned}{value_type}")
            }
            "atomicrmw" => {
                format!("{article} {ordering} atomic update of {misaligned}{value_type}")
            }
            access => format!("{article} {ordering} atomic {access} of {misaligned}{value_type}"),
        }
    }
}
