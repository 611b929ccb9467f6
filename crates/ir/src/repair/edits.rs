//! Collects the changes that a repair makes to a module's text.

use crate::module::SymbolId;
use crate::{code, lex};
use std::ops::Range;

pub(super) struct Edits<'a> {
    text: &'a str,
    replaced: Vec<(Range<usize>, String)>,
    /// Definitions for the end of the module.
    added: Vec<String>,
    /// What was done, and in which symbol.
    pub done: Vec<(String, SymbolId)>,
}

impl<'a> Edits<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            replaced: Vec::new(),
            added: Vec::new(),
            done: Vec::new(),
        }
    }

    /// `part` is a slice of the module's text.
    pub(super) fn replace(&mut self, part: &str, new: impl Into<String>) {
        self.replaced
            .push((lex::span_in(self.text, part), new.into()));
    }

    pub(super) fn replace_lines(&mut self, instruction: &code::Instruction, lines: &[String]) {
        self.replace(instruction.text, lines.join("\n  "));
    }

    /// The start of names that no other value has. The length tells one repair of a module from the
    /// next.
    pub(super) fn fresh(&self) -> String {
        format!("%kfarm.{}.{}", self.text.len(), self.replaced.len())
    }

    pub(super) fn add(&mut self, definition: String) {
        if !self.added.contains(&definition) {
            self.added.push(definition);
        }
    }

    pub(super) fn note(&mut self, symbol: SymbolId, what: impl Into<String>) {
        self.done.push((what.into(), symbol));
    }

    pub(super) fn apply(mut self) -> String {
        self.replaced
            .sort_by_key(|(span, _)| (span.start, span.end));
        let mut out = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (span, new) in &self.replaced {
            out.extend([&self.text[copied..span.start], new]);
            copied = span.end;
        }
        out + &self.text[copied..] + "\n" + &self.added.concat()
    }
}

/// Inline assembly that no pass may drop, or move a memory access across.
pub(super) fn barrier(
    result_type: &str,
    code: &str,
    constraints: &str,
    arguments: &str,
    at: &code::Instruction,
) -> String {
    let place = at.location_clause();
    format!(
        "call {result_type} asm sideeffect \"{code}\", \"{constraints}~{{memory}}\"({arguments}){place}"
    )
}
