//! A module with its references in both directions, for the questions that the other files here
//! answer.

use crate::lex;
use crate::module::{Module, ParseError, SymbolId};
use crate::runtime;
use crate::symbol::{Shape, Symbol};
use kfarm_target::Description;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Program<'a> {
    pub(crate) text: &'a str,
    pub(crate) module: Module<'a>,
    pub(super) target: &'static Description,
    pub(super) kernels: Vec<SymbolId>,
    /// For each symbol, those that it refers to.
    pub(super) edges: Vec<Vec<SymbolId>>,
    /// For each symbol, those that refer to it.
    pub(super) users: Vec<Vec<SymbolId>>,
}

impl<'a> Program<'a> {
    pub fn parse(text: &'a str) -> Result<Self, ParseError> {
        let module = Module::parse(text)?;
        let marked = runtime::marked_kernels(&module);
        let mut kernels = Vec::new();
        let mut users = vec![Vec::new(); module.symbols.len()];
        let mut edges = Vec::new();
        for (id, symbol) in module.symbols.iter().enumerate() {
            let is_kernel = marked.contains(&id) || runtime::is_kernel(symbol);
            if symbol.defined && is_kernel {
                kernels.push(id);
            }
            // A function's header names the function itself.
            let mentioned = module
                .references(symbol.rest())
                .skip(usize::from(symbol.shape == Shape::Function));
            let mut seen = FxHashSet::default();
            let targets: Vec<SymbolId> = mentioned.filter(|to| seen.insert(*to)).collect();
            for &to in targets.iter() {
                users[to].push(id);
            }
            edges.push(targets);
        }
        Ok(Self {
            text,
            target: module.description(),
            module,
            kernels,
            edges,
            users,
        })
    }

    pub(crate) fn name(&self, id: SymbolId) -> String {
        lex::linker_name(self.module.symbols[id].name)
    }

    pub(super) fn find(&self, name: &str) -> Option<SymbolId> {
        self.module
            .by_name
            .get(name)
            .copied()
            .or_else(|| (0..self.edges.len()).find(|&id| self.name(id) == name))
    }

    pub(crate) fn symbols(&self) -> impl Iterator<Item = (SymbolId, &Symbol<'a>)> {
        self.module.symbols.iter().enumerate()
    }

    pub fn definitions(&self) -> impl Iterator<Item = String> {
        self.symbols()
            .filter(|(_, symbol)| symbol.defined)
            .map(|(id, _)| self.name(id))
    }

    pub fn defines(&self, name: &str) -> bool {
        self.find(name)
            .is_some_and(|id| self.module.symbols[id].defined)
    }

    pub fn kernels(&self) -> Vec<String> {
        self.kernels.iter().map(|&id| self.name(id)).collect()
    }

    /// The symbols that the module uses, and that neither it, LLVM nor the GPU's driver defines.
    pub fn externals(&self) -> Vec<String> {
        let mut externals = Vec::new();
        for (id, symbol) in self.symbols() {
            let is_supplied = symbol.name.starts_with("llvm.")
                || runtime::is_driver_function(symbol.name)
                || Some(symbol.address_space) == self.target.shared_memory;
            if !symbol.defined && !self.users[id].is_empty() && !is_supplied {
                externals.push(self.name(id));
            }
        }
        externals
    }

    /// A breadth-first walk. Gives each symbol that it finds, with the one that it came from.
    pub(super) fn walk(
        links: &[Vec<SymbolId>],
        roots: impl IntoIterator<Item = SymbolId>,
    ) -> FxHashMap<SymbolId, SymbolId> {
        let mut pending: std::collections::VecDeque<SymbolId> = roots.into_iter().collect();
        let mut came_from: FxHashMap<SymbolId, SymbolId> =
            pending.iter().map(|&root| (root, root)).collect();
        while let Some(id) = pending.pop_front() {
            for &next in &links[id] {
                came_from.entry(next).or_insert_with(|| {
                    pending.push_back(next);
                    id
                });
            }
        }
        came_from
    }

    pub(crate) fn kernels_of(&self, symbols: impl IntoIterator<Item = SymbolId>) -> Vec<String> {
        let users = Self::walk(&self.users, symbols);
        self.kernels
            .iter()
            .filter(|kernel| users.contains_key(kernel))
            .map(|&id| self.name(id))
            .collect()
    }
}
