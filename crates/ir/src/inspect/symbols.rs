//! Finds the symbols that PTX cannot express.

use super::Program;
use crate::lex;
use crate::module::SymbolId;
use crate::refusal::STRUCTOR_LISTS;
use crate::symbol::{Shape, Symbol};

pub(crate) fn is_ptx_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

pub(crate) fn has_bad_name(symbol: &Symbol) -> bool {
    !symbol.name.starts_with("llvm.") && !lex::linker_name(symbol.name).bytes().all(is_ptx_byte)
}

impl Program<'_> {
    pub(super) fn structors(&self) -> impl Iterator<Item = SymbolId> {
        let lists = STRUCTOR_LISTS
            .iter()
            .filter_map(|name| self.module.by_name.get(name));
        lists
            .flat_map(|&list| &self.edges[list])
            .copied()
            .filter(|&id| self.module.symbols[id].is_code())
    }

    /// Each set of variables whose values lead round to each other.
    pub(super) fn cycles(&self) -> Vec<Vec<SymbolId>> {
        let is_variable = |id: &SymbolId| self.module.symbols[*id].shape == Shape::Variable;
        let among_variables = |links: &[Vec<SymbolId>]| -> Vec<Vec<SymbolId>> {
            links
                .iter()
                .map(|ids| ids.iter().copied().filter(is_variable).collect())
                .collect()
        };
        let (edges, users) = (among_variables(&self.edges), among_variables(&self.users));
        let mut cycles: Vec<Vec<SymbolId>> = Vec::new();
        for id in (0..edges.len())
            .filter(is_variable)
            .filter(|&id| !users[id].is_empty())
        {
            let ahead = Self::walk(&edges, edges[id].iter().copied());
            if ahead.contains_key(&id) && !cycles.iter().any(|cycle| cycle.contains(&id)) {
                let behind = Self::walk(&users, [id]);
                cycles.push(
                    (id..edges.len())
                        .filter(|at| ahead.contains_key(at) && behind.contains_key(at))
                        .collect(),
                );
            }
        }
        cycles
    }
}
