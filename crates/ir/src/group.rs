//! Decides which kernels must share a piece. The answer depends on the module alone.

use crate::graph::{Graph, Role};
use crate::lex::{self, Kind};
use crate::module::SymbolId;
use crate::refusal::WholeReason;
use crate::{modes, runtime};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Kernels that share a function of this many operations stay together: compiling it again for each
/// of them would cost more than a piece's fixed price.
const LARGE_FUNCTION: u64 = 200;

/// The host's pieces have a lower price, and its maths library no weight.
const LARGE_ON_THE_HOST: u64 = 100;
const MAX_NAMED: usize = 3;

pub(crate) struct Groups {
    /// Kernels that can do without the home piece's code.
    pub apart: Vec<Vec<SymbolId>>,
    /// Kernels that must be compiled in the home piece.
    pub home: Vec<SymbolId>,
    /// The home piece's code calls the device runtime before it is optimised. See
    /// `Piece::without_runtime`.
    pub home_calls_runtime: bool,
    /// The functions that the optimiser must not take for ones whose callers are all in their piece.
    pub with_unknown_callers: FxHashSet<SymbolId>,
}

/// Disjoint sets of the numbers below a bound.
struct Sets(Vec<usize>);

impl Sets {
    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let a = self.find(a);
        let b = self.find(b);
        self.0[a.max(b)] = a.min(b);
    }
}

/// What the module must define whichever kernels it has: exports, constructors, and what is marked
/// as used.
pub(crate) fn home_roots(graph: &Graph) -> Vec<SymbolId> {
    let module = graph.module;
    let looked_up: FxHashSet<&str> = module
        .nodes_of("omp_offload.info")
        .filter(|node| node.starts_with("!{i32 1,"))
        .flat_map(|node| lex::names_of(node, Kind::String))
        .collect();
    let mut roots = Vec::new();
    for (id, (symbol, node)) in module.symbols.iter().zip(&graph.nodes).enumerate() {
        // The compiler makes these for the code that uses them, and each such piece has its own.
        let on_demand = runtime::is_setting(symbol)
            || node.role == Role::Merged
                && (symbol.name.contains("gomp_") || symbol.name.starts_with("__openmp_"));
        if node.role == Role::List {
            roots.extend(&node.edges);
        } else if symbol.defined
            && !on_demand
            && (symbol.linkage.is_exported() || looked_up.contains(symbol.name))
        {
            roots.push(id);
        }
    }
    roots.retain(|&id| {
        !matches!(graph.nodes[id].role, Role::Kernel | Role::OfKernel(_))
            && !runtime::is_entry(&module.symbols[id])
    });
    roots
}

/// The private state that code may reach when another file enters the module: through an export, or
/// through any address that escapes. CPU targets have no such state.
fn exposed_state(graph: &Graph, home_roots: &[SymbolId]) -> Vec<SymbolId> {
    let escaping = graph.nodes.iter().flat_map(|node| &node.escapes);
    let mut found = graph.reach(home_roots.iter().chain(escaping).copied(), |_| true);
    found.retain(|&id| graph.target.is_gpu && graph.is_stateful(id));
    found
}

/// Names the functions through which another file reaches private state, for a message.
pub(crate) fn exposing_functions(graph: &Graph, home_roots: &[SymbolId]) -> String {
    let escaping = graph.nodes.iter().flat_map(|node| &node.escapes);
    let entries: BTreeSet<SymbolId> = home_roots.iter().chain(escaping).copied().collect();
    let symbols = &graph.module.symbols;
    let exposing = entries.into_iter().filter(|&entry| {
        let reached = graph.reach([entry], |_| true);
        symbols[entry].is_code() && reached.into_iter().any(|id| graph.is_stateful(id))
    });
    let names: Vec<String> = exposing
        .take(MAX_NAMED)
        .map(|id| format!("'{}'", crate::demangle(symbols[id].name)))
        .collect();
    if names.is_empty() {
        return "a function".to_owned();
    }
    names.join(" or ")
}

/// The kernels that `needs_home` puts into the home piece, and then the other groups. Kernels that reach
/// one of `ties` are in one group.
fn gather(
    graph: &Graph,
    kernels: &[SymbolId],
    large: u64,
    ties: &FxHashSet<SymbolId>,
    needs_home: impl Fn(SymbolId) -> bool,
) -> (Vec<SymbolId>, Vec<Vec<SymbolId>>) {
    // Set 0 is the home piece, and kernel `n` is member `n + 1`.
    let mut sets = Sets((0..=kernels.len()).collect());
    let mut first_user: FxHashMap<SymbolId, usize> = FxHashMap::default();
    for (member, &kernel) in (1..).zip(kernels) {
        for id in graph.reach([kernel], |_| true) {
            let node = &graph.nodes[id];
            if needs_home(id) {
                sets.join(0, member);
            }
            // A closed module holds its maths library, which stock inlines into each kernel anyway.
            let is_large = graph.module.symbols[id].is_code()
                && node.weight >= large
                && !graph.module.is_closed;
            if is_large || ties.contains(&id) {
                sets.join(*first_user.entry(id).or_insert(member), member);
            }
        }
    }

    let mut groups = vec![Vec::new(); kernels.len() + 1];
    for (member, &kernel) in (1..).zip(kernels) {
        groups[sets.find(member)].push(kernel);
    }
    let home = groups.remove(0);
    groups.retain(|group| !group.is_empty());
    (home, groups)
}

/// Groups the host's copies of kernels, which need no home piece.
pub(crate) fn by_large_functions(graph: &Graph, copies: &[SymbolId]) -> Vec<Vec<SymbolId>> {
    gather(
        graph,
        copies,
        LARGE_ON_THE_HOST,
        &FxHashSet::default(),
        |_| false,
    )
    .1
}

pub(crate) fn group(graph: &Graph, home_roots: &[SymbolId]) -> Result<Groups, WholeReason> {
    let kernels: Vec<SymbolId> = graph.with_role(Role::Kernel).collect();
    let mut guarded = modes::guarded_functions(graph, &kernels);
    let with_unknown_callers = modes::with_unknown_callers(graph, &guarded);
    guarded.retain(|id| !with_unknown_callers.contains(id));
    let (home, groups) = gather(graph, &kernels, LARGE_FUNCTION, &guarded, |id| {
        let node = &graph.nodes[id];
        node.calls_indirectly
            || !node.escapes.is_empty()
            || node.role == Role::Pinned
            // A link with HIP has one copy of OpenMP's runtime, and its state.
            || graph.module.is_closed && graph.module.symbols[id].name.starts_with(runtime::KERNEL_PREFIX)
    });

    // The optimiser fits such code to the state that the kernels beside it set up. With only some
    // of them it can find the state never set, and reduce the code to a bare `exit`.
    let exposed = exposed_state(graph, home_roots);
    let symbols = &graph.module.symbols;
    if let Some(&state) = exposed
        .iter()
        .find(|&&id| !home.is_empty() || !symbols[id].is_code())
    {
        return Err(WholeReason::ExposedState {
            functions: exposing_functions(graph, home_roots),
            state: symbols[state].name.to_owned(),
        });
    }
    Ok(Groups {
        apart: groups,
        home,
        home_calls_runtime: !exposed.is_empty(),
        with_unknown_callers,
    })
}
