//! Packs groups of kernels that could stand alone into fewer pieces. The answer depends on the
//! module alone, and a small edit changes it only near that kernel.

use crate::graph::{Graph, Role};
use crate::lex;
use crate::module::SymbolId;
use crate::{naming, positions, runtime};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The most pieces of kernels that one module gives. Each is an image, and the stock linker fails
/// on a program with more than about 800.
pub const MAX_KERNEL_PIECES: usize = 64;

/// The same for a closed module. A request may have only so many actions.
const MAX_CLOSED_PIECES: usize = 4096;

type Group = Vec<SymbolId>;

/// A group with fewer operations than this compiles in about the time that a piece takes to start.
const TINY: u64 = 200;

/// Up to this many tiny groups stay apart, since an edit is then quickest and the cost is bounded.
const FEW: usize = 8;

/// Small kernels are compiled in runs of about twice this many and one. A run starts at the kernel whose name has the
/// least hash within this distance, so adding a kernel changes one run and leaves the others cached. A run takes about
/// as long as its piece takes to start.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// OpenMP's optimiser takes 40 ms for the smallest kernel.
    WithRuntime = 1,
    OnTheHost = 2,
    /// The kernels are HIP's or CUDA's, or each piece needs a linker.
    Far = 4,
}
/// Each piece is an image, so a module's runs grow to stay about this few, until they have this reach.
const FEW_RUNS: usize = 24;
const LONGEST_REACH: usize = 8;

/// A buffer of this size holds the text of most tiny groups.
const USUAL_TEXT: usize = 64 << 10;

pub(crate) fn pack(graph: &Graph, groups: Vec<Group>, reach: Reach) -> Vec<Group> {
    if groups.iter().filter(|group| is_tiny(graph, group)).count() <= FEW {
        return within_limit(graph, groups);
    }
    let (tiny, mut packed): (Vec<Group>, Vec<Group>) =
        groups.into_iter().partition(|group| is_tiny(graph, group));
    packed.extend(pack_tiny(graph, tiny, reach));
    within_limit(graph, packed)
}

fn most_pieces(graph: &Graph) -> usize {
    if graph.module.is_closed {
        MAX_CLOSED_PIECES
    } else {
        MAX_KERNEL_PIECES
    }
}

fn is_tiny(graph: &Graph, group: &Group) -> bool {
    group
        .iter()
        .all(|&id| graph.nodes[id].weight < TINY / group.len() as u64)
        && !reduces(graph, group)
}

/// A reduction brings so much of the device runtime with it that it takes as long as a large kernel.
fn reduces(graph: &Graph, group: &Group) -> bool {
    let is_reduction = |id: SymbolId| runtime::is_reduction(graph.module.symbols[id].name);
    graph.target.is_gpu
        && graph
            .reach(group.iter().copied(), |_| true)
            .into_iter()
            .any(is_reduction)
}

fn function_of<'a>(graph: &Graph<'a>, group: &Group) -> &'a str {
    naming::enclosing_function(graph.module.symbols[group[0]].name)
}

/// Hashes the code without the names and numbers that a piece replaces. A mistake either way costs
/// only time.
fn fingerprint(graph: &Graph, group: &Group) -> u64 {
    let module = graph.module;
    let mut kept = Vec::with_capacity(USUAL_TEXT);
    for id in graph.reach(group.iter().copied(), |id| {
        graph.nodes[id].role != Role::Single
    }) {
        let symbol = &module.symbols[id];
        let role = graph.nodes[id].role;
        if matches!(role, Role::Declared | Role::Single | Role::Merged) {
            kept.extend(symbol.name.as_bytes());
            continue;
        }
        if positions::is_location(symbol.text) {
            continue;
        }
        let mut copied = 0;
        for at in memchr::memchr3_iter(b'@', b'!', b'#', symbol.text.as_bytes()) {
            if at >= copied {
                kept.extend(&symbol.text.as_bytes()[copied..at]);
                copied = lex::name_at(symbol.text, at + 1).1;
            }
        }
        kept.extend(&symbol.text.as_bytes()[copied..]);
    }
    naming::hash64(&[&kept])
}

fn has_least_hash(kinds: &[(u64, Vec<Group>)], at: usize, reach: usize) -> bool {
    kinds[at - reach..=at + reach]
        .iter()
        .all(|other| kinds[at].0 <= other.0)
}

/// Packs tiny groups into runs. Equal groups go to the same place in equal pieces, so that they are
/// still compiled once.
fn pack_tiny(graph: &Graph, groups: Vec<Group>, least: Reach) -> Vec<Group> {
    let [for_few, for_limit] = [FEW_RUNS, most_pieces(graph)]
        .map(|runs| groups.len().div_ceil(2 * runs).next_power_of_two());
    let reach = for_few
        .min(LONGEST_REACH)
        .max(for_limit)
        .max(least as usize);
    let mut in_function: FxHashMap<&str, usize> = FxHashMap::default();
    for group in groups.iter() {
        *in_function.entry(function_of(graph, group)).or_default() += 1;
    }
    // Each kind of group in order of appearance, with a hash to cut by. A function's name outlasts
    // an edit.
    let mut kinds: Vec<(u64, Vec<Group>)> = Vec::new();
    let mut places: FxHashMap<u64, usize> = FxHashMap::default();
    let has_debug_info = graph.module.nodes_of("llvm.dbg.cu").next().is_some();
    for group in groups {
        let mut own = fingerprint(graph, &group);
        let function = function_of(graph, &group);
        // Debug info makes every kernel differ.
        while has_debug_info && places.contains_key(&own) {
            own = naming::hash64(&[&own.to_le_bytes(), function.as_bytes()]);
        }
        let place = *places.entry(own).or_insert_with(|| {
            kinds.push((
                if in_function[function] == 1 {
                    naming::hash64(&[function.as_bytes()])
                } else {
                    own
                },
                Vec::new(),
            ));
            kinds.len() - 1
        });
        kinds[place].1.push(group);
    }
    let mut by_copies: BTreeMap<usize, Vec<(u64, Vec<Group>)>> = BTreeMap::new();
    for kind in kinds {
        by_copies.entry(kind.1.len()).or_default().push(kind);
    }

    let mut packed = Vec::new();
    for (copies, kinds) in by_copies {
        let cuts = (reach..kinds.len().saturating_sub(reach))
            .filter(|&at| has_least_hash(&kinds, at, reach));
        let mut start = 0;
        for end in cuts.chain([kinds.len()]) {
            for copy in 0..copies {
                packed.push(
                    kinds[start..end]
                        .iter()
                        .flat_map(|(_, groups)| groups[copy].iter().copied())
                        .collect(),
                );
            }
            start = end;
        }
    }
    packed
}

/// Keeps the number of pieces within what the stock linker takes. Groups are placed on a line by a
/// hash of their function's name, and the line is cut at its widest gaps, so that adding or
/// removing one moves few others.
fn within_limit(graph: &Graph, groups: Vec<Group>) -> Vec<Group> {
    if groups.len() <= most_pieces(graph) {
        return groups;
    }
    let mut seen: FxHashMap<&str, u32> = FxHashMap::default();
    let mut placed: Vec<(u64, Group)> = groups
        .into_iter()
        .map(|group| {
            let function = function_of(graph, &group);
            let ordinal = seen
                .entry(function)
                .and_modify(|count| *count += 1)
                .or_default();
            (
                naming::hash64(&[function.as_bytes(), &ordinal.to_le_bytes()]),
                group,
            )
        })
        .collect();
    placed.sort();
    let mut cuts: Vec<usize> = (1..placed.len()).collect();
    cuts.sort_by_key(|&at| std::cmp::Reverse(placed[at].0 - placed[at - 1].0));
    let cuts: FxHashSet<usize> = cuts.into_iter().take(most_pieces(graph) - 1).collect();
    let mut packed: Vec<Group> = Vec::new();
    for (at, (_, group)) in placed.into_iter().enumerate() {
        match packed.last_mut() {
            Some(last) if !cuts.contains(&at) => last.extend(group),
            _ => packed.push(group),
        }
    }
    packed
}
