//! A function's body as blocks of instructions. Every part is a slice of the module's text.

use crate::lex::{self, Kind};
use crate::symbol::Symbol;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction<'a> {
    /// The line without its margin and its comment.
    pub text: &'a str,
    /// The value that it defines, with its sigil.
    pub result: Option<&'a str>,
    pub opcode: &'a str,
    /// All that follows the opcode.
    pub operands: &'a str,
}

pub(crate) struct Block<'a> {
    /// The block's label. It is empty for an entry block without a label.
    pub label: &'a str,
    pub instructions: Vec<Instruction<'a>>,
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    lex::split_outside(text, b' ')
}

/// Cuts `TYPE VALUE` in two.
pub(crate) fn typed(operand: &str) -> (&str, &str) {
    let mut words = words(operand);
    let Some(first) = words.next() else {
        return ("", "");
    };
    let last = words
        .next()
        .filter(|word| word.starts_with("addrspace("))
        .unwrap_or(first);
    let end = lex::span_in(operand, last).end;
    (operand[..end].trim(), operand[end..].trim())
}

/// The address space of a pointer type.
pub(crate) fn address_space(pointer: &str) -> u32 {
    let number = pointer
        .split_once("addrspace(")
        .and_then(|(_, rest)| rest.split(')').next()?.parse().ok());
    number.unwrap_or(0)
}

impl<'a> Instruction<'a> {
    fn parse(text: &'a str) -> Self {
        let name_end = if text.starts_with('%') {
            lex::name_at(text, 1).1
        } else {
            0
        };
        let mut rest = text[name_end..].trim_start_matches([' ', '\t', '=']);
        for marker in ["tail ", "musttail ", "notail "] {
            rest = rest.strip_prefix(marker).unwrap_or(rest);
        }
        let (opcode, operands) = rest.split_once(' ').unwrap_or((rest, ""));
        Self {
            text,
            result: if name_end > 0 {
                Some(&text[..name_end])
            } else {
                None
            },
            opcode,
            operands,
        }
    }

    /// The operands, without metadata.
    pub fn clauses(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        lex::split_outside(self.operands, b',').filter(|clause| !clause.starts_with('!'))
    }

    pub fn alignment(&self) -> Option<u64> {
        self.clauses()
            .find_map(|clause| clause.strip_prefix("align ")?.parse().ok())
    }

    /// The number of its `DILocation`.
    pub fn location(&self) -> Option<&'a str> {
        Some(lex::name_at(self.text.rsplit_once(" !dbg !")?.1, 0).0)
    }

    /// What gives another instruction the same place in the source.
    pub fn location_clause(&self) -> String {
        self.location()
            .map(|node| format!(", !dbg !{node}"))
            .unwrap_or_default()
    }

    /// For a direct call, the callee's name and the text of the arguments.
    pub fn call(&self) -> Option<(&'a str, &'a str)> {
        let word = words(self.operands)
            .take_while(|_| self.opcode == "call")
            .find(|word| word.starts_with('@'))?;
        let (name, end) = lex::name_at(word, 1);
        Some((
            name,
            word[end..]
                .trim_end_matches(',')
                .strip_prefix('(')?
                .strip_suffix(')')?,
        ))
    }

    /// Whether the instruction names a symbol, given as the module spells it.
    pub fn mentions(&self, name: &str) -> bool {
        lex::names_of(self.text, Kind::Global).any(|found| found == name)
    }

    pub fn calls(&self, prefix: &str) -> bool {
        self.call()
            .is_some_and(|(callee, _)| callee.starts_with(prefix))
    }

    /// Whether `value`, with its sigil, is among the operands.
    pub fn uses(&self, value: &str) -> bool {
        self.operands.match_indices(value).any(|(at, _)| {
            let next = self.operands.as_bytes().get(at + value.len());
            !next.is_some_and(|&byte| lex::is_name_byte(byte))
        })
    }
}

impl<'a> Block<'a> {
    /// The labels of the blocks that may come next.
    pub fn successors(&self) -> impl Iterator<Item = &'a str> {
        self.instructions
            .iter()
            .flat_map(|instruction| labels(instruction.text))
    }
}

fn labels(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("label %")
        .map(move |(at, found)| lex::name_at(text, at + found.len()).0)
}

fn without_comment(line: &str) -> &str {
    if line.contains(';')
        && let Some(comment) = lex::tokens(line).find(|token| token.kind == Kind::Comment)
    {
        return line[..comment.span.start].trim();
    }
    line.trim()
}

/// The blocks of a function's definition. Any other symbol has none. The lines of a `switch` count
/// as instructions of their own.
pub(crate) fn blocks<'a>(symbol: &Symbol<'a>) -> Vec<Block<'a>> {
    let mut blocks: Vec<Block> = Vec::new();
    for line in symbol
        .text
        .lines()
        .skip(1)
        .map(without_comment)
        .filter(|line| !matches!(*line, "" | "{" | "}"))
    {
        let (label, end) = lex::name_at(line, 0);
        if &line[end..] == ":" {
            blocks.push(Block {
                label,
                instructions: Vec::new(),
            });
        } else if let Some(block) = blocks.last_mut() {
            block.instructions.push(Instruction::parse(line));
        } else {
            blocks.push(Block {
                label: "",
                instructions: vec![Instruction::parse(line)],
            });
        }
    }
    blocks
}

pub(crate) fn instructions<'a>(
    symbol: &Symbol<'a>,
) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
    blocks(symbol)
        .into_iter()
        .flat_map(|block| block.instructions)
}
