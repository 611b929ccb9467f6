//! Finds the symbols that PTX cannot express.

use super::program::Program;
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

    fn is_variable(&self, id: SymbolId) -> bool {
        self.module.symbols[id].shape == Shape::Variable
    }

    /// For each symbol, only its links to variables.
    fn among_variables(&self, links: &[Vec<SymbolId>]) -> Vec<Vec<SymbolId>> {
        let mut links = links.to_vec();
        for ids in &mut links {
            ids.retain(|&id| self.is_variable(id));
        }
        links
    }

    /// Each set of variables whose values lead round to each other.
    pub(super) fn cycles(&self) -> Vec<Vec<SymbolId>> {
        let edges = self.among_variables(&self.edges);
        let users = self.among_variables(&self.users);
        let mut cycles: Vec<Vec<SymbolId>> = Vec::new();
        for id in (0..edges.len()).filter(|&id| self.is_variable(id) && !users[id].is_empty()) {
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
