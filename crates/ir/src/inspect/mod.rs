//! Answers questions about a module: where it has a construct, which kernels reach that, and by which calls.

pub(crate) mod atomics;
pub(crate) mod frame;
mod places;
mod sites;
pub(crate) mod symbols;

pub use places::Place;
pub use sites::{Site, Space};

use crate::code;
use crate::lex::{self, Kind};
use crate::module::{Module, ParseError, SymbolId};
use crate::naming::UnitId;
use crate::piece::{Form, Layout, Piece, Scope};
use crate::print::Printer;
use crate::refusal::USED_LISTS;
use crate::runtime::{self, KERNEL_SUFFIXES};
use crate::symbol::{Linkage, Shape, Symbol};
use kfarm_target::{Description, Target};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Program<'a> {
    pub(crate) text: &'a str,
    pub(crate) module: Module<'a>,
    target: &'static Description,
    kernels: Vec<SymbolId>,
    /// For each symbol, those that it refers to.
    edges: Vec<Vec<SymbolId>>,
    /// For each symbol, those that refer to it.
    users: Vec<Vec<SymbolId>>,
}

/// One link in the way from a kernel to a site.
#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    /// The function that is called, or the symbol whose address is used.
    pub target: String,
    pub is_call: bool,
    pub place: Place,
}

/// A site, as an action's result tells of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub limitation: crate::BackendLimitation,
    pub detail: String,
    /// Those that reach it.
    pub kernels: Vec<String>,
}

impl<'a> Program<'a> {
    pub fn parse(text: &'a str) -> Result<Self, ParseError> {
        let module = Module::parse(text)?;
        let annotations = runtime::kernel_annotations()
            .flat_map(|name| module.nodes_of(name))
            .filter(|node| node.contains("!\"kernel\""));
        let annotated: FxHashSet<SymbolId> = annotations
            .flat_map(|node| module.references(node))
            .collect();
        let is_kernel = |(id, symbol): &(SymbolId, &Symbol)| {
            symbol.defined
                && (annotated.contains(id)
                    || runtime::has_kernel_convention(symbol)
                    || runtime::is_kernel(symbol))
        };
        let kernels = module
            .symbols
            .iter()
            .enumerate()
            .filter(is_kernel)
            .map(|(id, _)| id)
            .collect();
        let mut users = vec![Vec::new(); module.symbols.len()];
        let mut edges = Vec::new();
        for (id, symbol) in module.symbols.iter().enumerate() {
            // A function's header names the function itself.
            let mentioned = module
                .references(symbol.rest())
                .skip(usize::from(symbol.shape == Shape::Function));
            let mut seen = FxHashSet::default();
            let targets: Vec<SymbolId> = mentioned.filter(|to| seen.insert(*to)).collect();
            targets.iter().for_each(|&to| users[to].push(id));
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

    /// Sets the target of a module that may name no triple.
    pub fn for_target(self, target: Target) -> Self {
        Self {
            target: target.description(),
            ..self
        }
    }

    pub(crate) fn name(&self, id: SymbolId) -> String {
        lex::linker_name(self.module.symbols[id].name)
    }

    fn find(&self, name: &str) -> Option<SymbolId> {
        self.module
            .by_name
            .get(name)
            .copied()
            .or_else(|| (0..self.edges.len()).find(|&id| self.name(id) == name))
    }

    pub(crate) fn symbols(&self) -> impl Iterator<Item = (SymbolId, &Symbol<'a>)> {
        self.module.symbols.iter().enumerate()
    }

    /// Of all that it defines or declares.
    pub fn names(&self) -> Vec<String> {
        self.symbols().map(|(id, _)| self.name(id)).collect()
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

    /// The symbols that it uses, and that neither it, LLVM nor the CUDA driver defines.
    pub fn externals(&self) -> Vec<String> {
        let is_external = |(id, symbol): &(SymbolId, &Symbol)| {
            let is_supplied =
                symbol.name.starts_with("llvm.") || runtime::is_driver_function(symbol.name);
            !symbol.defined
                && !self.users[*id].is_empty()
                && !is_supplied
                && Some(symbol.address_space) != self.target.shared_memory
        };
        self.symbols()
            .filter(is_external)
            .map(|(id, _)| self.name(id))
            .collect()
    }

    /// A breadth-first walk. Gives each symbol that it finds, with the one that it came from.
    fn walk(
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

    /// `None` for a site that is a whole symbol.
    pub fn function_of(&self, site: &Site) -> Option<String> {
        site.instruction.map(|_| self.name(site.symbol))
    }

    pub fn kernels_reaching(&self, site: &Site) -> Vec<String> {
        self.kernels_of([site.symbol])
    }

    /// The functions through which other modules can get to the site.
    pub fn exports_reaching(&self, site: &Site) -> Vec<String> {
        let is_export = |id: &SymbolId| {
            !self.module.symbols[*id].linkage.is_local() && !self.kernels.contains(id)
        };
        let mut exports: Vec<SymbolId> = Self::walk(&self.users, [site.symbol])
            .into_keys()
            .filter(is_export)
            .collect();
        exports.sort_unstable();
        exports.into_iter().map(|id| self.name(id)).collect()
    }

    /// The shortest way from the kernel to the site's symbol, the last step first.
    pub fn chain(&self, kernel: &str, site: &Site) -> Vec<Step> {
        let came_from = Self::walk(&self.edges, self.find(kernel));
        let mut steps = Vec::new();
        let mut target = site.symbol;
        while let Some(&user) = came_from.get(&target).filter(|&&user| user != target) {
            let name = self.module.symbols[target].name;
            let mentions = |at: &code::Instruction| {
                lex::names_of(at.text, Kind::Global).any(|found| found == name)
            };
            let instruction = code::instructions(&self.module.symbols[user]).find(mentions);
            let is_call = instruction
                .and_then(|at| at.call())
                .is_some_and(|(callee, _)| callee == name);
            steps.push(Step {
                target: self.name(target),
                is_call,
                place: self.place_in(user, instruction),
            });
            target = user;
        }
        steps
    }

    /// Each of the user's variables as a piece without code, to find one that the backend fails on. A piece has the
    /// variables that the value leads to, and the smallest pieces come first.
    pub fn isolate_variables(&self) -> Vec<(Site<'a>, Piece)> {
        let symbols = &self.module.symbols;
        let edges: Vec<Vec<SymbolId>> = self
            .symbols()
            .map(|(id, symbol)| {
                if symbol.is_code() {
                    Vec::new()
                } else {
                    self.edges[id].clone()
                }
            })
            .collect();
        let shared = FxHashSet::default();
        let printer = Printer::new(&self.module, UnitId(0), &shared);
        let mut pieces = Vec::new();
        for (id, symbol) in self.symbols() {
            let is_generated = symbol.linkage == Linkage::Private
                || ["llvm.", "__omp_"]
                    .iter()
                    .any(|start| symbol.name.starts_with(start));
            if symbol.shape != Shape::Variable || !symbol.defined || is_generated {
                continue;
            }
            let mut held: Vec<SymbolId> = Self::walk(&edges, [id]).into_keys().collect();
            held.sort_unstable();
            let form = |id: SymbolId| match symbols[id].is_code() && symbols[id].defined {
                true => Form::Foreign { value: false },
                false => Form::Verbatim,
            };
            let members = held.iter().map(|&id| (id, form(id))).collect();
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

    /// Each kernel as a piece with all that it reaches, and last a piece for all else that the module must define.
    /// They serve to find which kernels fail, and are not fit to link.
    pub fn isolate(&self) -> Vec<Piece> {
        let symbols = &self.module.symbols;
        let settings = || {
            self.symbols()
                .filter(|(_, symbol)| runtime::is_setting(symbol))
                .map(|(id, _)| id)
        };
        let of_kernel = |&kernel: &SymbolId| {
            let named = |suffix: &&str| {
                self.module
                    .by_name
                    .get(format!("{}{suffix}", symbols[kernel].name).as_str())
            };
            KERNEL_SUFFIXES
                .iter()
                .filter_map(named)
                .copied()
                .chain([kernel])
                .collect::<Vec<_>>()
        };
        let is_other = |(id, symbol): &(SymbolId, &Symbol)| {
            let is_list = USED_LISTS.contains(&symbol.name) || runtime::is_entry(symbol);
            let is_root = symbol.name.starts_with("llvm.global_") || symbol.linkage.is_exported();
            symbol.defined && is_root && !is_list && !self.kernels.contains(id)
        };
        let others: Vec<SymbolId> = self.symbols().filter(is_other).map(|(id, _)| id).collect();
        let shared = FxHashSet::default();
        let printer = Printer::new(&self.module, UnitId(0), &shared);
        let print = |roots: Vec<SymbolId>| {
            let mut held: Vec<SymbolId> = Self::walk(&self.edges, settings().chain(roots.clone()))
                .into_keys()
                .collect();
            held.sort_unstable();
            let members = held.into_iter().map(|id| (id, Form::Verbatim)).collect();
            let kernels = roots
                .into_iter()
                .filter(|id| self.kernels.contains(id))
                .map(|id| self.name(id))
                .collect();
            Piece {
                kernels,
                ..printer.print(&Layout {
                    scope: Scope::Part,
                    members,
                    weight: 0,
                })
            }
        };
        self.kernels
            .iter()
            .map(of_kernel)
            .chain([others])
            .map(print)
            .collect()
    }
}
