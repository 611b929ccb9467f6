//! Splits a host module into its copies of the kernels, and the rest.
//!
//! The host runs its copy of a kernel when there is no device. The rest of the module calls each
//! copy through one function, and no copy refers to anything that is private to the rest. So the
//! optimiser loses only that one call's inlining.

use crate::aliases::Aliases;
use crate::graph::{Graph, Role};
use crate::module::{Module, SymbolId};
use crate::print::{HostForm, print_host};
use crate::runtime::KERNEL_PREFIX;
use crate::symbol::{Linkage, Shape, Symbol};
use crate::{group, lex, naming, pack, positions, refusal};
use kfarm_proto::StandIns;
use rustc_hash::FxHashSet;

#[derive(Debug)]
pub struct HostPiece {
    pub text: String,
    pub stand_ins: StandIns,
    /// The copies that it defines for the rest to call. They are global only until the pieces are
    /// merged.
    pub copies: Vec<String>,
}

/// The rest of the module, and then its pieces of copies. Returns `None` for a module that must be
/// compiled as it is. The text may have aliases.
pub fn split_host(text: &str, aliases: &Aliases) -> Option<Vec<HostPiece>> {
    let text = without_use_orders(&aliases.stand_ins().restore_name(text));
    if crate::module::has_reserved_name(&text) || lex::contains(&text, "blockaddress(") {
        return None;
    }
    let module = Module::parse(&text).ok().filter(is_understood)?;
    let graph = Graph::build(&module).ok()?;
    let hides_positions = positions::can_hide(&module, &text);

    // A debugger looks names up in the compile unit of the code that it is in, and a piece has its own.
    let describes_names = module
        .nodes_of("llvm.dbg.cu")
        .any(|unit| unit.contains("emissionKind: FullDebug"));
    let copies: Vec<SymbolId> = (0..module.symbols.len())
        .filter(|&id| !describes_names && is_copy(&module, id) && can_leave(&graph, id))
        .collect();
    let (mut rest_text, stand_ins) =
        print_host(&module, &rest(&graph, &copies), true, hides_positions);
    if let Some(line) = text
        .split_inclusive('\n')
        .next()
        .filter(|line| line.starts_with("source_filename"))
    {
        rest_text.insert_str(0, line);
    }
    let mut pieces = vec![HostPiece {
        text: rest_text,
        stand_ins,
        copies: Vec::new(),
    }];

    for group in pack::pack(
        &graph,
        group::by_large_functions(&graph, &copies),
        pack::Reach::OnTheHost,
    ) {
        let (text, stand_ins) =
            print_host(&module, &of_copies(&graph, &group), false, hides_positions);
        let names = group
            .iter()
            .map(|&id| lex::linker_name(module.symbols[id].name));
        pieces.push(HostPiece {
            text,
            stand_ins,
            copies: names.collect(),
        });
    }
    Some(pieces)
}

/// These directives count the uses of a value in the whole module.
pub fn without_use_orders(text: &str) -> String {
    text.split_inclusive('\n')
        .filter(|line| !line.trim_ascii_start().starts_with("uselistorder"))
        .collect()
}

fn is_understood(module: &Module) -> bool {
    // libstdc++'s <iostream> has such a line. Other assembly may define what a copy uses.
    let is_harmless = |line: &&str| {
        line.strip_prefix("module asm \".globl ")
            .is_some_and(|name| lex::name_at(name, 0).1 + 1 == name.len())
    };
    // A table of names holds their hashes, which could not be put right.
    let has_name_table = module.nodes_of("llvm.dbg.cu").any(|unit| {
        !unit.contains("nameTableKind: None") && !unit.contains("emissionKind: NoDebug")
    });
    module.unknown.iter().all(is_harmless)
        && module.numbered_types.is_empty()
        && !has_name_table
        && refusal::check_metadata(module).is_ok()
}

/// Whether the function is the way into the host's copy of a kernel.
fn is_copy(module: &Module, id: SymbolId) -> bool {
    let symbol = &module.symbols[id];
    symbol.shape == Shape::Function
        && symbol.linkage == Linkage::Internal
        && symbol.comdat.is_none()
        && symbol.name.starts_with(KERNEL_PREFIX)
        && naming::kernel_origin(symbol.name).is_some()
}

/// In a shared library, the backend binds code to such a definition through a local alias, as under
/// `-fno-semantic-interposition`. Another piece could name only the symbol itself.
fn is_bound_by_alias(module: &Module, symbol: &Symbol) -> bool {
    let has_flag = |name: &str| {
        module
            .nodes_of("llvm.module.flags")
            .any(|flag| flag.contains(name))
    };
    symbol.visibility == "dso_local " && has_flag("PIC Level") && !has_flag("PIE Level")
}

/// How a piece of copies holds a symbol that they refer to, if it can.
fn form_in_piece(graph: &Graph, id: SymbolId) -> Option<HostForm> {
    let symbol = &graph.module.symbols[id];
    let node = &graph.nodes[id];
    if !symbol.defined || symbol.linkage == Linkage::AvailableExternally {
        return Some(HostForm::Verbatim);
    }
    if is_bound_by_alias(graph.module, symbol) {
        return None;
    }
    match (symbol.shape, node.role) {
        // Assembly may define a label, which must not be there twice.
        (Shape::Function, _) if lex::contains(symbol.text, " asm ") => None,
        (Shape::Function, Role::Copied) if symbol.linkage.is_exported() => Some(HostForm::ToInline),
        // An inline function stays one, so the optimiser and the linker treat it as in a whole module.
        (Shape::Function, Role::Copied)
            if symbol.comdat.is_some_and(|comdat| {
                comdat == symbol.name && graph.comdats[comdat].len() == 1
            }) && !symbol.linkage.is_local() =>
        {
            Some(HostForm::Verbatim)
        }
        (Shape::Function | Shape::Variable, Role::Copied) => Some(HostForm::Internal),
        (Shape::Variable, _) if symbol.linkage.is_exported() => Some(HostForm::Elsewhere {
            value: symbol.constant && node.edges.is_empty() && !symbol.linkage.is_interposable(),
        }),
        (Shape::Variable, Role::Merged) if symbol.comdat == Some(symbol.name) => {
            Some(HostForm::Verbatim)
        }
        _ => None,
    }
}

fn reached_by(graph: &Graph, copies: &[SymbolId]) -> Vec<SymbolId> {
    graph.reach(copies.iter().copied(), |id| {
        !matches!(form_in_piece(graph, id), Some(HostForm::Elsewhere { .. }))
    })
}

/// A function whose address is taken must exist only once.
fn can_leave(graph: &Graph, copy: SymbolId) -> bool {
    reached_by(graph, &[copy])
        .into_iter()
        .all(|id| form_in_piece(graph, id).is_some() && graph.nodes[id].escapes.is_empty())
}

fn of_copies(graph: &Graph, copies: &[SymbolId]) -> Vec<(SymbolId, HostForm)> {
    reached_by(graph, copies)
        .into_iter()
        .enumerate()
        .filter_map(|(position, id)| {
            let form = if position < copies.len() {
                HostForm::Copy
            } else {
                form_in_piece(graph, id)?
            };
            Some((id, form))
        })
        .collect()
}

/// The module without what only the copies need, in its own order.
fn rest(graph: &Graph, copies: &[SymbolId]) -> Vec<(SymbolId, HostForm)> {
    let symbols = &graph.module.symbols;
    let of_copies: FxHashSet<SymbolId> = reached_by(graph, copies).into_iter().collect();
    let copies: FxHashSet<SymbolId> = copies.iter().copied().collect();
    let roots = (0..symbols.len()).filter(|id| {
        let symbol = &symbols[*id];
        let shares_comdat = symbol
            .comdat
            .is_some_and(|comdat| graph.comdats[comdat].len() > 1);
        !of_copies.contains(id) || symbol.defined && (symbol.linkage.is_exported() || shares_comdat)
    });
    let mut members = graph.reach(roots, |id| !copies.contains(&id));
    members.sort_unstable();
    members
        .into_iter()
        .map(|id| {
            (
                id,
                if copies.contains(&id) {
                    HostForm::CopyElsewhere
                } else {
                    HostForm::Verbatim
                },
            )
        })
        .collect()
}
