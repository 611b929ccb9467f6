//! Finds what decides whether the optimiser turns a generic-mode kernel into an SPMD one.
//!
//! For that change it must guard each write of the kernel's first thread, so that only one thread makes
//! it. It can guard a write in a function only if it knows all callers of that function, and changes
//! them all. A piece that lacked some of the callers could be changed where the module is not, and LLVM 19
//! has a race in its guards.

use crate::graph::Graph;
use crate::lex;
use crate::module::SymbolId;
use crate::runtime::{self, ExecutionMode};
use crate::symbol::Shape;
use rustc_hash::FxHashSet;

/// What a function does itself, outside any parallel region that it opens.
#[derive(Default)]
struct Deeds {
    callees: Vec<SymbolId>,
    /// It may write to anything but its own stack.
    writes: bool,
}

/// The runtime's functions that are known only to read.
const QUERIES: [&str; 6] = [
    "omp_get_level",
    "omp_get_num_teams",
    "omp_get_num_threads",
    "omp_get_team_num",
    "omp_get_thread_num",
    "omp_in_parallel",
];

fn is_pure(name: &str) -> bool {
    runtime::math_function(name).is_some()
        || QUERIES.contains(&name)
        || name.starts_with("llvm.")
            && !name.starts_with("llvm.mem")
            && !name.starts_with("llvm.nvvm")
}

fn deeds(graph: &Graph, function: SymbolId) -> Deeds {
    let module = graph.module;
    let mut deeds = Deeds::default();
    let mut on_stack = FxHashSet::default();
    for line in lex::lines(module.symbols[function].rest()).skip(1) {
        let line = line.trim_ascii_start();
        let (result, instruction) = match line.split_once(" = ") {
            Some((result, instruction)) if line.starts_with('%') => (&result[1..], instruction),
            _ => ("", line),
        };
        let is_on_stack = |operand: Option<&str>| {
            let value = operand
                .and_then(|operand| operand.split(' ').find_map(|word| word.strip_prefix('%')));
            value.is_some_and(|value| on_stack.contains(value))
        };
        let mut operands = lex::split_outside(instruction, b',');
        match lex::first_word(instruction) {
            "alloca" => _ = on_stack.insert(result),
            "addrspacecast" if is_on_stack(operands.next()) => _ = on_stack.insert(result),
            "getelementptr" if is_on_stack(operands.nth(1)) => _ = on_stack.insert(result),
            "store" => deeds.writes |= !is_on_stack(operands.nth(1)),
            "atomicrmw" | "cmpxchg" | "fence" => deeds.writes = true,
            "load" => {
                deeds.writes |=
                    instruction.contains(" volatile ") || instruction.contains(" atomic ")
            }
            "call" | "invoke" | "callbr" | "tail" | "musttail" | "notail" => {
                let callee =
                    lex::split_outside(instruction, b' ').find(|word| word.starts_with('@'));
                match callee.and_then(|word| module.references(word).next()) {
                    Some(id) if module.symbols[id].defined => deeds.callees.push(id),
                    Some(id) if is_pure(module.symbols[id].name) => {}
                    _ => deeds.writes = true,
                }
            }
            _ => {}
        }
    }
    deeds
}

/// The functions that write, and that the first thread of a generic-mode kernel may run. All kernels that
/// reach one of these must share a piece, unless it has unknown callers.
pub(crate) fn guarded_functions(graph: &Graph, kernels: &[SymbolId]) -> FxHashSet<SymbolId> {
    let module = graph.module;
    let is_generic = |&kernel: &SymbolId| {
        runtime::variables_of_kernel(module, kernel)
            .any(|id| runtime::execution_mode(&module.symbols[id]) == Some(ExecutionMode::Generic))
    };
    let mut pending: Vec<SymbolId> = kernels.iter().copied().filter(is_generic).collect();
    let mut seen = FxHashSet::default();
    let mut guarded = FxHashSet::default();
    while let Some(id) = pending.pop() {
        if module.symbols[id].shape == Shape::Alias {
            pending.extend(&graph.nodes[id].edges);
        } else if seen.insert(id) {
            let Deeds { callees, writes } = deeds(graph, id);
            pending.extend(callees);
            guarded.extend(writes.then_some(id));
        }
    }
    guarded
}

/// Those of the functions whose callers the optimiser cannot all know, so that it guards none of them. It gives the kernels
/// copies of the functions that other files can see, and the originals still call the same local functions.
pub(crate) fn with_unknown_callers(
    graph: &Graph,
    guarded: &FxHashSet<SymbolId>,
) -> FxHashSet<SymbolId> {
    let symbols = &graph.module.symbols;
    let is_visible = |&id: &SymbolId| {
        let symbol = &symbols[id];
        symbol.is_code()
            && symbol.defined
            && !symbol.linkage.is_local()
            && !runtime::is_kernel(symbol)
    };
    let mut entered = graph.reach((0..symbols.len()).filter(is_visible), |_| true);
    entered.retain(|&id| symbols[id].is_code() && symbols[id].linkage.is_local());
    let reached = graph.reach(entered, |_| true);
    reached
        .into_iter()
        .filter(|id| guarded.contains(id))
        .collect()
}
