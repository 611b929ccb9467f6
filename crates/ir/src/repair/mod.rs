//! Rewrites a construct that the NVPTX backend fails on into one that it compiles.
//!
//! Repairs read IR as LLVM prints it. They keep every numbered value and block in place, and name what they add.

mod atomics;
pub(crate) mod division;
pub(crate) mod math;
mod stack;
mod symbols;

use crate::inspect::{Finding, Program};
use crate::lex;
use crate::module::SymbolId;
use crate::{BackendLimitation, code};
use std::ops::Range;

/// Raise this when a repair gives other code, or a warning is added. It is part of each piece's key.
pub const REPAIR_RULES: u32 = 1;

/// What the PTX is for: `sm_80` is 80, and PTX 7.3 is 73.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub sm: u32,
    pub ptx: u32,
}

#[derive(Debug)]
pub struct Repaired {
    pub text: String,
    /// The detail of each says what was done.
    pub findings: Vec<Finding>,
}

struct Edits<'a> {
    text: &'a str,
    replaced: Vec<(Range<usize>, String)>,
    /// Definitions for the end of the module.
    added: Vec<String>,
    done: Vec<(String, SymbolId)>,
}

impl Edits<'_> {
    /// `part` is a slice of the module's text.
    fn replace(&mut self, part: &str, new: impl Into<String>) {
        self.replaced.push((lex::span_in(self.text, part), new.into()));
    }

    fn replace_lines(&mut self, instruction: &code::Instruction, lines: &[String]) {
        self.replace(instruction.text, lines.join("\n  "));
    }

    /// The start of names that no other value has. The length tells one repair of a module from the next.
    fn fresh(&self) -> String {
        format!("%kfarm.{}.{}", self.text.len(), self.replaced.len())
    }

    fn add(&mut self, definition: String) {
        if !self.added.contains(&definition) {
            self.added.push(definition);
        }
    }

    fn note(&mut self, symbol: SymbolId, what: impl Into<String>) {
        self.done.push((what.into(), symbol));
    }

    fn apply(mut self) -> String {
        self.replaced.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut out, mut copied) = (String::with_capacity(self.text.len()), 0);
        for (span, new) in &self.replaced {
            out.extend([&self.text[copied..span.start], new]);
            copied = span.end;
        }
        out + &self.text[copied..] + "\n" + &self.added.concat()
    }
}

/// Inline assembly that no pass may drop, or move a memory access across.
fn barrier(result_type: &str, code: &str, constraints: &str, arguments: &str, at: &code::Instruction) -> String {
    let place = at.location_clause();
    format!("call {result_type} asm sideeffect \"{code}\", \"{constraints}~{{memory}}\"({arguments}){place}")
}

impl Program<'_> {
    /// `None` if the module has no such construct that can be repaired safely for the target.
    pub fn repair(&self, limitation: BackendLimitation, target: Target) -> Option<Repaired> {
        let mut edits = Edits { text: self.text, replaced: Vec::new(), added: Vec::new(), done: Vec::new() };
        match limitation {
            BackendLimitation::Stack => stack::repair(self, target, &mut edits),
            BackendLimitation::Fence => atomics::repair_fences(self, target, &mut edits),
            BackendLimitation::OrderedAccess => atomics::repair_accesses(self, target, &mut edits),
            BackendLimitation::Math => math::repair(self, &mut edits),
            BackendLimitation::Division => division::repair(self, &mut edits),
            BackendLimitation::Alias => symbols::replace_aliases(self, &mut edits),
            BackendLimitation::LocalName => symbols::rename_locals(self, &mut edits),
            BackendLimitation::LineTables => symbols::keep_only_directives(self, &mut edits),
            _ => {}
        }
        let findings = self.summarise(limitation, std::mem::take(&mut edits.done).into_iter());
        (!findings.is_empty()).then(|| Repaired { text: edits.apply(), findings })
    }
}
