//! The reference graph of a module, and the part that each symbol can play in a piece.

use crate::body::Body;
use crate::module::{Module, SymbolId};
use crate::refusal::WholeReason;
use crate::runtime::{self, KERNEL_SUFFIXES};
use crate::symbol::{Linkage, Shape, Symbol};
use kfarm_target::Description;
use rustc_hash::{FxHashMap, FxHashSet};

/// A constant with more text than this is defined once, even where copies would be allowed.
const MAX_COPY_BYTES: usize = 4096;

/// What a call to libdevice, or to a maths intrinsic that expands like one, counts for in
/// operations.
const MATH_CALL: u64 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Declared here and defined elsewhere.
    Declared,
    Kernel,
    /// A variable that the host finds by the name of this kernel.
    OfKernel(SymbolId),
    /// Each piece that needs it gets an internal copy.
    Copied,
    /// Each piece that needs it has it as it stands, and the linker keeps one, as it does between
    /// files.
    Merged,
    /// Defined in the home piece, and declared in the others.
    Single,
    /// Defined in the home piece, which every kernel that needs it must join.
    Pinned,
    /// One of LLVM's `appending` lists.
    List,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub role: Role,
    /// Everything that the symbol's text refers to, in order, each once.
    pub edges: Vec<SymbolId>,
    /// The defined functions whose address it lets escape.
    pub escapes: Vec<SymbolId>,
    pub calls_indirectly: bool,
    /// Operations after inlining everything that it calls.
    pub weight: u64,
}

pub(crate) struct Graph<'a> {
    pub module: &'a Module<'a>,
    pub target: &'static Description,
    pub nodes: Vec<Node>,
    pub comdats: FxHashMap<&'a str, Vec<SymbolId>>,
    /// The constants that configure the device runtime, which every piece has.
    pub settings: Vec<SymbolId>,
}

impl<'a> Graph<'a> {
    pub fn build(module: &'a Module<'a>) -> Result<Self, WholeReason> {
        let mut comdats: FxHashMap<&str, Vec<SymbolId>> = FxHashMap::default();
        for (id, symbol) in module.symbols.iter().enumerate() {
            if let Some(comdat) = symbol.comdat {
                comdats.entry(comdat).or_default().push(id);
            }
        }
        let mut graph = Self {
            module,
            target: module.description(),
            nodes: Vec::with_capacity(module.symbols.len()),
            comdats,
            settings: Vec::new(),
        };
        let mut calls = Vec::with_capacity(module.symbols.len());
        for symbol in &module.symbols {
            let body = match symbol.shape {
                Shape::Function => Body::scan(module, symbol)?,
                Shape::Variable => Body {
                    addresses: module.references(symbol.rest()).collect(),
                    ..Body::default()
                },
                _ => Body {
                    calls: module.references(symbol.rest()).collect(),
                    ..Body::default()
                },
            };
            let node = graph.node(symbol, &body)?;
            graph.nodes.push(node);
            calls.push(if graph.linked_math(symbol).is_some() {
                Vec::new()
            } else {
                body.calls
            });
        }
        graph.settings = graph
            .with_role(Role::Merged)
            .filter(|&id| runtime::is_setting(&module.symbols[id]))
            .collect();
        graph.add_callee_weights(&calls);
        Ok(graph)
    }

    fn node(&self, symbol: &Symbol, body: &Body) -> Result<Node, WholeReason> {
        let symbols = &self.module.symbols;
        let mut seen = FxHashSet::default();
        let edges: Vec<_> = body
            .calls
            .iter()
            .chain(&body.addresses)
            .copied()
            .filter(|id| seen.insert(*id))
            .collect();
        let role = self.role(symbol, !edges.is_empty());
        let is_table = role == Role::List || runtime::is_entry(symbol);
        if let Some(kernel) = edges
            .iter()
            .map(|&id| &symbols[id])
            .find(|to| !is_table && runtime::is_kernel(to))
        {
            return Err(WholeReason::KernelReferenced(kernel.name.to_owned()));
        }
        let mut escapes = Vec::new();
        for &id in &body.addresses {
            if !is_table && symbols[id].is_code() && symbols[id].defined {
                escapes.push(id);
            }
        }
        let weight = if role == Role::Declared {
            library_weight(
                runtime::math_function(symbol.name).or(symbol.name.strip_prefix("llvm.")),
            )
        } else if let Some(function) = self.linked_math(symbol) {
            library_weight(Some(function))
        } else {
            body.operations
        };
        Ok(Node {
            role,
            edges,
            escapes,
            calls_indirectly: body.calls_indirectly,
            weight,
        })
    }

    fn role(&self, symbol: &Symbol, has_references: bool) -> Role {
        let module = self.module;
        let shares_comdat = symbol
            .comdat
            .is_some_and(|comdat| self.comdats[comdat].len() > 1);

        let linkage = symbol.linkage;
        if !symbol.defined {
            Role::Declared
        } else if linkage == Linkage::Appending {
            Role::List
        } else if runtime::is_kernel(symbol) {
            Role::Kernel
        } else if linkage == Linkage::AvailableExternally
            || runtime::is_setting(symbol)
                && !(module.is_closed && symbol.name.starts_with(runtime::SETTING_PREFIX))
        {
            Role::Merged
        } else if module.is_closed && symbol.is_code() && !linkage.is_local() {
            // The optimiser makes it private to the piece, or else the join does.
            Role::Merged
        } else if module.is_closed && !symbol.is_code() && !self.is_shared_memory(symbol) {
            let is_literal = symbol.constant
                && linkage.is_local()
                && symbol.unnamed_addr
                && symbol.text.len() <= MAX_COPY_BYTES;
            if is_literal && self.target.constant_memory != Some(symbol.address_space) {
                Role::Copied
            } else {
                Role::Single
            }
        } else if symbol.is_code() {
            match (linkage.is_interposable(), shares_comdat) {
                (false, _) => Role::Copied,
                (true, false) => Role::Merged,
                (true, true) => Role::Pinned,
            }
        } else if let Some(kernel) = kernel_owning(module, symbol) {
            Role::OfKernel(kernel)
        } else if self.is_shared_memory(symbol) && symbol.comdat.is_none() {
            // Shared memory does not outlive a kernel, so two kernels cannot tell whether they have
            // the same.
            match linkage {
                Linkage::Private | Linkage::Internal => Role::Copied,
                Linkage::Weak | Linkage::Common => Role::Merged,
                _ => Role::Pinned,
            }
        } else if symbol.address_space > 1
            && self.target.literal_memory != Some(symbol.address_space)
        {
            // Constant memory is small, and copies would overflow it at link time.
            Role::Pinned
        } else if linkage == Linkage::Common {
            Role::Merged
        } else if !symbol.constant || symbol.text.len() > MAX_COPY_BYTES || shares_comdat {
            Role::Single
        } else if linkage.is_local() && symbol.unnamed_addr {
            Role::Copied
        } else if linkage == Linkage::LinkOnceOdr && !has_references {
            Role::Merged
        } else {
            Role::Single
        }
    }

    /// Such a function weighs what it would as a declaration, so that it ties no kernels together.
    fn linked_math<'s>(&self, symbol: &Symbol<'s>) -> Option<&'s str> {
        symbol.name.strip_prefix(
            self.target
                .linked_math_prefix
                .filter(|_| !self.module.is_closed)?,
        )
    }

    /// A post-order walk without recursion, since call chains can be deep. A call into a cycle
    /// counts once.
    fn add_callee_weights(&mut self, calls: &[Vec<SymbolId>]) {
        let mut entered = vec![false; calls.len()];
        for root in 0..calls.len() {
            if std::mem::replace(&mut entered[root], true) {
                continue;
            }
            let mut stack = vec![(root, 0)];
            while let Some((id, next)) = stack.pop() {
                let Some(&callee) = calls[id].get(next) else {
                    continue;
                };
                if std::mem::replace(&mut entered[callee], true) {
                    self.nodes[id].weight = self.nodes[id]
                        .weight
                        .saturating_add(self.nodes[callee].weight);
                    stack.push((id, next + 1));
                } else {
                    stack.extend([(id, next), (callee, 0)]);
                }
            }
        }
    }

    fn is_shared_memory(&self, symbol: &Symbol) -> bool {
        self.target.shared_memory == Some(symbol.address_space)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = SymbolId> {
        (0..self.nodes.len()).filter(move |&id| self.nodes[id].role == role)
    }

    /// The roots and all that they lead to, in an order that depends on those symbols alone. The
    /// walk does not go on from a symbol that `enter` turns down.
    pub fn reach(
        &self,
        roots: impl IntoIterator<Item = SymbolId>,
        enter: impl Fn(SymbolId) -> bool,
    ) -> Vec<SymbolId> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<SymbolId> = roots.into_iter().filter(|id| seen.insert(*id)).collect();
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            next += 1;
            if enter(id) {
                found.extend(self.nodes[id].edges.iter().filter(|to| seen.insert(**to)));
            }
        }
        found
    }

    /// Whether the symbol is state that is private to the module holding it, or a way into such
    /// state.
    pub fn is_stateful(&self, id: SymbolId) -> bool {
        let symbol = &self.module.symbols[id];
        match self.nodes[id].role {
            _ if self.module.is_closed => false,
            Role::Declared => runtime::is_runtime(symbol.name),
            Role::Copied => self.is_shared_memory(symbol),
            _ => false,
        }
    }
}

/// The kernel that a variable is named after, as `k_kernel_environment` is after `k`.
fn kernel_owning(module: &Module, variable: &Symbol) -> Option<SymbolId> {
    let name = KERNEL_SUFFIXES
        .iter()
        .find_map(|suffix| variable.name.strip_suffix(suffix))?;
    module
        .by_name
        .get(name)
        .copied()
        .filter(|&id| runtime::is_kernel(&module.symbols[id]))
}

fn library_weight(function: Option<&str>) -> u64 {
    const SLOW: [&str; 8] = ["sin", "cos", "tan", "exp", "log", "pow", "erf", "gamma"];
    match function {
        Some(function) if function.starts_with("lifetime.") || function.starts_with("dbg.") => 0,
        Some(function)
            if !function.starts_with("expe") && SLOW.iter().any(|slow| function.contains(slow)) =>
        {
            MATH_CALL
        }
        _ => 1,
    }
}
