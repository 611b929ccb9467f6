//! Takes a module apart to find the kernel or variable that the backend fails on. These pieces are
//! not fit to link.

use super::program::Program;
use super::site::Site;
use crate::module::SymbolId;
use crate::naming::UnitId;
use crate::piece::{Form, Layout, Piece, Scope};
use crate::print::Printer;
use crate::refusal::USED_LISTS;
use crate::runtime;
use crate::symbol::{Linkage, Shape, Symbol};
use rustc_hash::FxHashSet;

fn is_users_variable(symbol: &Symbol) -> bool {
    let is_generated = symbol.linkage == Linkage::Private
        || symbol.name.starts_with("llvm.")
        || symbol.name.starts_with("__omp_");
    symbol.shape == Shape::Variable && symbol.defined && !is_generated
}

/// Whether the module must define a symbol even if no kernel uses it.
fn is_root(symbol: &Symbol) -> bool {
    let is_list = USED_LISTS.contains(&symbol.name) || runtime::is_entry(symbol);
    let is_needed = symbol.name.starts_with("llvm.global_") || symbol.linkage.is_exported();
    symbol.defined && is_needed && !is_list
}

/// How a piece without code holds a symbol.
fn form_without_code(symbol: &Symbol) -> Form {
    if symbol.is_code() && symbol.defined {
        Form::Foreign { value: false }
    } else {
        Form::Verbatim
    }
}

impl<'a> Program<'a> {
    /// Each of the user's variables as a piece without code. A piece has the variables that the
    /// value leads to, and the smallest pieces come first.
    pub fn isolate_variables(&self) -> Vec<(Site<'a>, Piece)> {
        let symbols = &self.module.symbols;
        let mut edges = self.edges.clone();
        for (id, symbol) in self.symbols() {
            if symbol.is_code() {
                edges[id].clear();
            }
        }
        let shared = FxHashSet::default();
        let printer = Printer::new(&self.module, UnitId(0), &shared, false);
        let mut pieces = Vec::new();
        for (id, _) in self
            .symbols()
            .filter(|(_, symbol)| is_users_variable(symbol))
        {
            let mut held: Vec<SymbolId> = Self::walk(&edges, [id]).into_keys().collect();
            held.sort_unstable();
            let members = held
                .iter()
                .map(|&id| (id, form_without_code(&symbols[id])))
                .collect();
            let piece = printer.print(&Layout {
                scope: Scope::Part,
                members,
                weight: held.len() as u64,
            });
            pieces.push((self.at_symbol(id, "the variable"), piece));
        }
        pieces.sort_by_key(|(_, piece)| piece.weight);
        pieces
    }

    /// Each kernel as a piece with all that it reaches, and last a piece for all else that the
    /// module must define.
    pub fn isolate(&self) -> Vec<Piece> {
        let shared = FxHashSet::default();
        let printer = Printer::new(&self.module, UnitId(0), &shared, false);
        let mut pieces = Vec::new();
        for &kernel in &self.kernels {
            let mut roots: Vec<SymbolId> =
                runtime::variables_of_kernel(&self.module, kernel).collect();
            roots.push(kernel);
            pieces.push(self.piece_from(&printer, &roots));
        }
        let mut others = Vec::new();
        for (id, symbol) in self.symbols() {
            if is_root(symbol) && !self.kernels.contains(&id) {
                others.push(id);
            }
        }
        pieces.push(self.piece_from(&printer, &others));
        pieces
    }

    /// A piece with the runtime's settings, the roots, and all that those reach.
    fn piece_from(&self, printer: &Printer, roots: &[SymbolId]) -> Piece {
        let settings = self
            .symbols()
            .filter(|(_, symbol)| runtime::is_setting(symbol))
            .map(|(id, _)| id);
        let mut held: Vec<SymbolId> =
            Self::walk(&self.edges, settings.chain(roots.iter().copied()))
                .into_keys()
                .collect();
        held.sort_unstable();
        let members = held.into_iter().map(|id| (id, Form::Verbatim)).collect();
        let mut piece = printer.print(&Layout {
            scope: Scope::Part,
            members,
            weight: 0,
        });
        piece.kernels = roots
            .iter()
            .filter(|id| self.kernels.contains(id))
            .map(|&id| self.name(id))
            .collect();
        piece
    }
}
