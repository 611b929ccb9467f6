//! Lays a module out as pieces: one for each group of kernels, a home for what is defined once, and
//! on CPU targets one for the table of entries.

use crate::graph::{Graph, Role};

use crate::module::has_reserved_name;
use crate::module::{Module, ParseError, SymbolId};
use crate::naming::UnitId;
use crate::pack::Reach;
use crate::piece::{Form, Layout, Piece, Scope};
use crate::print::Printer;
use crate::refusal::{self, WholeReason};
use crate::runtime;
use crate::{closed, group, pack, positions};
use rustc_hash::FxHashSet;

#[derive(Debug)]
pub struct Split {
    pub pieces: Vec<Piece>,
    /// Set when the module has kernels, but had to stay whole.
    pub whole: Option<WholeReason>,
}

fn parse(text: &str) -> Result<Module<'_>, ParseError> {
    if has_reserved_name(text) {
        return Err(ParseError::ReservedName);
    }
    Module::parse(text)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SplitOptions {
    /// Make one piece of the module.
    pub whole: bool,
    /// Keep source positions out of a GPU's pieces.  See `StandIns`.
    pub hides_positions: bool,
    /// A linker gives each piece all of the device runtime, and not only what the piece names.
    pub gets_whole_runtime: bool,
    /// The pieces are optimised for LTO, or by it.
    pub is_for_lto: bool,
    /// The optimiser or the assembler runs at level 0, or LTO at level 1, and so drops nothing that is unused.
    pub is_unoptimised: bool,
    /// The module is all the code of one image, and its kernels are HIP's or CUDA's. It has no runtime with state, and the
    /// pieces are joined before anything counts them.
    pub is_closed: bool,
}

/// The module as canonical pieces that, linked together, behave as it does.
pub fn split(text: &str, unit: UnitId, options: SplitOptions) -> Result<Split, ParseError> {
    let closed = (options.is_closed && !options.whole)
        .then(|| closed::close_around_kernels(text))
        .transpose()?;
    let mut module = parse(closed.as_deref().unwrap_or(text))?;
    if options.is_closed {
        module.is_closed = true;
        for id in runtime::marked_kernels(&module) {
            module.symbols[id].is_launched = true;
        }
    }
    let hides = options.hides_positions
        && module.description().is_gpu
        && module.nodes_of("llvm.dbg.cu").next().is_some()
        && positions::can_hide(&module, text);
    if options.whole || !module.symbols.iter().any(runtime::is_kernel) {
        return Ok(Split {
            pieces: vec![print_whole(&module, unit, hides)],
            whole: None,
        });
    }
    let options = SplitOptions {
        hides_positions: hides,
        ..options
    };
    let pieces =
        refusal::check(&module).and_then(|()| print_pieces(&Graph::build(&module)?, unit, options));
    match pieces {
        Ok(pieces) => Ok(Split {
            pieces,
            whole: None,
        }),
        Err(reason) => Ok(Split {
            whole: Some(reason),
            ..split(
                text,
                unit,
                SplitOptions {
                    whole: true,
                    ..options
                },
            )?
        }),
    }
}

fn print_whole(module: &Module, unit: UnitId, hides_positions: bool) -> Piece {
    let members = (0..module.symbols.len())
        .map(|id| (id, Form::Verbatim))
        .collect();
    let weight = module
        .symbols
        .iter()
        .map(|symbol| symbol.text.len() as u64 / 200)
        .sum();
    Printer::new(module, unit, &FxHashSet::default(), hides_positions).print(&Layout {
        scope: Scope::Whole,
        members,
        weight,
    })
}

fn print_pieces(
    graph: &Graph,
    unit: UnitId,
    options: SplitOptions,
) -> Result<Vec<Piece>, WholeReason> {
    let mut roots = group::home_roots(graph);
    let groups = group::group(graph, &roots)?;
    let reach = if options.is_closed || options.is_for_lto {
        Reach::Far
    } else if graph.target.is_gpu {
        Reach::WithRuntime
    } else {
        Reach::OnTheHost
    };
    let apart = pack::pack(graph, groups.apart, reach);
    let mut layouts: Vec<Layout> = apart
        .iter()
        .map(|kernels| kernel_layout(graph, kernels))
        .collect();
    let table = table_layout(graph);

    let mut shared = FxHashSet::default();
    for (id, form) in layouts
        .iter()
        .chain(&table)
        .flat_map(|layout| &layout.members)
    {
        if matches!(form, Form::Foreign { .. })
            && graph.nodes[*id].role == Role::Single
            && shared.insert(*id)
        {
            roots.push(*id);
        }
    }
    if !roots.is_empty() || !groups.home.is_empty() {
        // Which piece asked first must not show in the home piece's text.
        roots.sort_unstable();
        layouts.push(home_layout(graph, &groups.home, roots));
    }
    // A stock link that saves its temporary files keeps only an object's last image, and must then fail.
    layouts.extend(table);
    let mut printer = Printer::new(graph.module, unit, &shared, options.hides_positions);
    printer.gets_whole_runtime = options.gets_whole_runtime;
    if options.is_unoptimised {
        printer.adds_other_mode = false;
    } else {
        printer.with_unknown_callers = groups.with_unknown_callers;
    }
    let mut pieces = Vec::new();
    for layout in &layouts {
        let mut piece = printer.print(layout);
        piece.without_runtime = layout.scope == Scope::Home && groups.home_calls_runtime;
        if piece.without_runtime {
            piece.exposing_functions = group::exposing_functions(graph, &group::home_roots(graph));
        }
        pieces.push(piece);
    }
    Ok(pieces)
}

/// The kernels, the variables named after them, and the runtime's settings.
fn kernel_roots(graph: &Graph, kernels: &[SymbolId]) -> Vec<SymbolId> {
    let module = graph.module;
    let mut roots = kernels.to_vec();
    for &kernel in kernels {
        roots.extend(runtime::variables_of_kernel(module, kernel));
    }
    roots.extend(&graph.settings);
    roots
}

fn weigh(graph: &Graph, roots: &[SymbolId]) -> u64 {
    roots.iter().fold(0, |sum: u64, &id| {
        sum.saturating_add(graph.nodes[id].weight)
    })
}

/// How a piece other than the home holds a symbol that it refers to.
fn form_away_from_home(graph: &Graph, id: SymbolId) -> Form {
    let symbol = &graph.module.symbols[id];
    let node = &graph.nodes[id];
    match node.role {
        Role::Copied => Form::Internal,
        // A pointer in the value could lead to a copy of a string, and so differ from the one in
        // the real variable.
        Role::Single => Form::Foreign {
            value: symbol.constant && node.edges.is_empty() && !symbol.linkage.is_interposable(),
        },
        _ => Form::Verbatim,
    }
}

fn kernel_layout(graph: &Graph, kernels: &[SymbolId]) -> Layout {
    let found = graph.reach(kernel_roots(graph, kernels), |id| {
        graph.nodes[id].role != Role::Single
    });
    let members = found
        .into_iter()
        .map(|id| (id, form_away_from_home(graph, id)))
        .collect();
    Layout {
        scope: Scope::Part,
        members,
        weight: weigh(graph, kernels),
    }
}

/// The piece for a CPU target's table of entries. Entries hold kernels' names as data, so they
/// would spoil the key of any piece with code. Older runtimes match them to the host's by position,
/// so they stay together and in order.
fn table_layout(graph: &Graph) -> Option<Layout> {
    let symbols = &graph.module.symbols;
    let entries = (0..symbols.len()).filter(|&id| runtime::is_entry(&symbols[id]));
    let mut members = Vec::new();
    for id in graph.reach(entries, |id| runtime::is_entry(&symbols[id])) {
        let is_of_table = runtime::is_entry(&symbols[id]) || runtime::is_entry_name(&symbols[id]);
        if is_of_table || graph.nodes[id].role == Role::Declared {
            members.push((id, Form::Verbatim));
        } else {
            members.push((id, Form::Foreign { value: false }));
        }
    }
    if members.is_empty() {
        return None;
    }
    Some(Layout {
        scope: Scope::Part,
        members,
        weight: 0,
    })
}

fn home_layout(graph: &Graph, kernels: &[SymbolId], roots: Vec<SymbolId>) -> Layout {
    let symbols = &graph.module.symbols;
    let weight = weigh(graph, kernels).saturating_add(weigh(graph, &roots));
    let mut found = graph.reach(
        kernel_roots(graph, kernels).into_iter().chain(roots),
        |_| true,
    );
    // The linker keeps or drops a comdat as one, so the piece needs all of each.
    loop {
        let partners = found
            .iter()
            .filter_map(|&id| symbols[id].comdat)
            .flat_map(|comdat| &graph.comdats[comdat]);
        let more = graph.reach(found.iter().chain(partners).copied(), |_| true);
        if more.len() == found.len() {
            break;
        }
        found = more;
    }
    let structors = graph
        .with_role(Role::List)
        .filter(|&id| refusal::STRUCTOR_LISTS.contains(&symbols[id].name));
    let members = found
        .into_iter()
        .chain(structors)
        .map(|id| (id, Form::Verbatim))
        .collect();
    Layout {
        scope: Scope::Home,
        members,
        weight,
    }
}
