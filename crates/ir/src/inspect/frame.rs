//! A function's use of the stack: which allocas can share one slot among all their runs, and which
//! cannot.

use crate::code::{self, Block, Instruction};
use crate::symbol::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) const SAVE: &str = "llvm.stacksave";
pub(crate) const RESTORE: &str = "llvm.stackrestore";

pub(crate) struct Frame<'a> {
    pub blocks: Vec<Block<'a>>,
    by_label: FxHashMap<&'a str, usize>,
}

/// An alloca that is not part of the fixed frame.
pub(crate) struct Alloca<'a> {
    pub instruction: Instruction<'a>,
    pub element: &'a str,
    /// The number of elements, as a type and a value.
    pub count: (&'a str, &'a str),
    block: usize,
    index: usize,
}

impl Alloca<'_> {
    pub fn has_fixed_size(&self) -> bool {
        self.count.1.parse::<u64>().is_ok()
    }
}

/// What an instruction means to a search for a way from an alloca back to itself.
enum Effect {
    None,
    Frees,
    /// The search cannot vouch for what follows.
    Unknown,
}

/// The pointer that a restore goes back to.
pub(crate) fn mark<'a>(instruction: &Instruction<'a>) -> Option<&'a str> {
    code::words(
        instruction
            .call()
            .filter(|(callee, _)| callee.starts_with(RESTORE))?
            .1,
    )
    .last()
}

impl<'a> Frame<'a> {
    pub fn of(symbol: &Symbol<'a>) -> Self {
        let blocks = code::blocks(symbol);
        let by_label = blocks
            .iter()
            .enumerate()
            .map(|(number, block)| (block.label, number))
            .collect();
        Self { blocks, by_label }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'a>> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    pub fn allocas(&self) -> Vec<Alloca<'a>> {
        let mut allocas = Vec::new();
        for (block, Block { instructions, .. }) in self.blocks.iter().enumerate() {
            for (index, &instruction) in instructions
                .iter()
                .enumerate()
                .filter(|(_, at)| at.opcode == "alloca")
            {
                let mut clauses = instruction.clauses();
                let element = clauses.next().unwrap_or_default();
                let count = clauses
                    .next()
                    .filter(|clause| clause.starts_with('i'))
                    .map_or(("i64", "1"), code::typed);
                allocas.push(Alloca {
                    instruction,
                    element,
                    count,
                    block,
                    index,
                });
            }
        }
        allocas.retain(|alloca| alloca.block > 0 || !alloca.has_fixed_size());
        allocas
    }

    /// Whether the alloca may run again before anything has freed it.
    fn recurs(&self, alloca: &Alloca, effect: impl Fn(&Instruction) -> Effect) -> bool {
        let mut seen = FxHashSet::default();
        let mut pending = vec![(alloca.block, alloca.index + 1)];
        'paths: while let Some((block, start)) = pending.pop() {
            for (index, instruction) in self.blocks[block]
                .instructions
                .iter()
                .enumerate()
                .skip(start)
            {
                match effect(instruction) {
                    _ if (block, index) == (alloca.block, alloca.index) => return true,
                    Effect::Unknown => return true,
                    Effect::Frees => continue 'paths,
                    Effect::None => {}
                }
            }
            let next = self.blocks[block]
                .successors()
                .filter_map(|label| self.by_label.get(label));
            pending.extend(
                next.filter(|&&next| seen.insert(next))
                    .map(|&next| (next, 0)),
            );
        }
        false
    }

    /// Whether a restore to this save frees the alloca before it runs again. A restore frees it
    /// only if the save came before it, which is so when the save has not run since.
    fn is_freed_by(&self, alloca: &Alloca, save: &Instruction) -> bool {
        !self.recurs(alloca, |at| match mark(at) {
            Some(mark) if Some(mark) == save.result => Effect::Frees,
            _ if at.result == save.result => Effect::Unknown,
            _ => Effect::None,
        })
    }

    /// Whether the alloca can move into the fixed frame, because no two of its runs are ever live
    /// at once.
    pub fn can_hoist(&self, alloca: &Alloca) -> bool {
        if !alloca.has_fixed_size() {
            return false;
        }
        let mut saves = self.instructions().filter(|at| at.calls(SAVE));
        !self.recurs(alloca, |_| Effect::None) || saves.any(|save| self.is_freed_by(alloca, save))
    }

    /// Whether a loop runs the alloca again with no restore on the way. The backend hoists it all
    /// the same.
    pub fn is_reused(&self, alloca: &Alloca) -> bool {
        alloca.has_fixed_size()
            && self.recurs(alloca, |at| {
                if at.calls(RESTORE) {
                    Effect::Frees
                } else {
                    Effect::None
                }
            })
    }
}
