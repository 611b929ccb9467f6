//! Chooses the lines of a piece: its symbols, each under the right linkage, and its share of the
//! lists.

use super::lists::SymbolList;
use super::names::{self, Namer};
use super::rewrite::Rewriter;
use super::{other_callers, other_mode};
use crate::debug_info;
use crate::lex::{self, Kind};
use crate::module::{Module, SymbolId};
use crate::naming::UnitId;
use crate::piece::{Form, Layout, Piece, Scope};
use crate::refusal::{COMPILER_USED, STRUCTOR_LISTS, USED_LISTS, symbol_lists};
use crate::runtime::{self, ExecutionMode};
use crate::symbol::{Linkage, Symbol};
use kfarm_proto::StandIns;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// Part of the key of a piece with constructors or destructors. A cache may hold an image of the
/// same IR without this line, in which they never run: see `restore_structor_kernels`.
const STRUCTOR_RULES: &str = "; constructors and destructors run in kernels\n";

pub(crate) struct Printer<'a> {
    module: &'a Module<'a>,
    namer: Namer<'a>,
    variable_descriptions: FxHashSet<&'a str>,
    /// The names that the host looks up.
    looked_up: FxHashSet<&'a str>,
    /// `llvm.used` and its twin, each with the type of its elements.
    used_lists: Vec<(&'static str, &'a str, SymbolList<'a>)>,
    metadata_lists: FxHashMap<&'a str, SymbolList<'a>>,
    hides_positions: bool,
    /// Whether a piece with kernels of one mode gets a stand-in for the other.
    pub adds_other_mode: bool,
    /// See `Groups`.
    pub with_unknown_callers: FxHashSet<SymbolId>,
    /// See `SplitOptions`.
    pub gets_whole_runtime: bool,
}

impl<'a> Printer<'a> {
    pub fn new(
        module: &'a Module<'a>,
        unit: UnitId,
        shared: &'a FxHashSet<SymbolId>,
        hides_positions: bool,
    ) -> Self {
        let lists = STRUCTOR_LISTS
            .iter()
            .filter_map(|name| module.by_name.get(name));
        let structors = lists
            .flat_map(|&id| module.references(module.symbols[id].rest()))
            .collect();
        let mut used_lists = Vec::new();
        for name in USED_LISTS {
            if let Some((element_type, list)) = SymbolList::of_array(module, name) {
                used_lists.push((name, element_type, list));
            }
        }
        let metadata_lists = module
            .named_metadata
            .iter()
            .filter(|(name, _)| symbol_lists().any(|known| known == *name));
        Self {
            module,
            namer: Namer {
                module,
                unit,
                shared,
                structors,
            },
            variable_descriptions: debug_info::attached(module, 0..module.symbols.len()),
            looked_up: module
                .nodes_of("omp_offload.info")
                .flat_map(|node| lex::names_of(node, Kind::String))
                .collect(),
            used_lists,
            hides_positions,
            adds_other_mode: other_mode::is_mixed(module),
            with_unknown_callers: FxHashSet::default(),
            gets_whole_runtime: false,
            metadata_lists: metadata_lists
                .map(|&(name, list)| (name, SymbolList::of_nodes(module, list)))
                .collect(),
        }
    }

    pub fn print(&self, layout: &Layout) -> Piece {
        let module = self.module;
        let (placeholders, mut symbols) = self.namer.placeholders(layout);
        let size = layout
            .members
            .iter()
            .map(|&(id, _)| module.symbols[id].text.len())
            .sum();
        let mut out = Rewriter::new(
            module,
            placeholders,
            layout.scope,
            size,
            self.hides_positions,
        );
        let held = layout
            .members
            .iter()
            .filter(|(_, form)| !matches!(form, Form::Foreign { .. }));
        let held: FxHashSet<SymbolId> = held.map(|(id, _)| *id).collect();

        let mut comdats = FxHashSet::default();
        for &(id, form) in &layout.members {
            let comdat = module.symbols[id]
                .comdat
                .filter(|&name| form == Form::Verbatim && comdats.insert(name));
            if let Some(line) = comdat.and_then(|name| module.comdats.get(name)) {
                out.line(line);
            }
        }
        for &(id, form) in &layout.members {
            out.symbol(
                &module.symbols[id],
                &self.definition(id, form, layout.scope),
            );
        }
        if layout.scope == Scope::Whole {
            for line in module.unknown.iter() {
                out.line(line);
            }
        } else {
            let late_calls = self.declare_late_calls(&mut out, layout).iter();
            let mut also_used = Vec::from_iter(late_calls.map(|name| format!("ptr @{name}")));
            // AMD's optimiser drops even an exported variable if nothing in its module uses it.
            let shared = layout.members.iter().filter(|(id, _)| {
                module.is_closed && held.contains(id) && self.namer.shared.contains(id)
            });
            also_used.extend(shared.map(|(id, _)| module.symbols[*id].generic_address()));
            if self.adds_other_mode
                && let Some(stand_in) =
                    other_mode::stand_in(module, &Vec::from_iter(self.members(layout)))
            {
                out.line(&stand_in);
                also_used.push(format!("ptr @{}", other_mode::KERNEL));
            }
            let open = layout
                .members
                .iter()
                .filter(|(id, _)| self.with_unknown_callers.contains(id));
            if let Some(stand_in) =
                other_callers::stand_in(open.map(|(id, _)| &module.symbols[*id]))
            {
                out.line(&stand_in);
                also_used.push(format!("ptr @{}", other_callers::FUNCTION));
            }
            // In a closed module, only the home piece may export a function that is listed as used.
            let mut listed = held.clone();
            listed.retain(|&id| {
                !module.is_closed
                    || layout.scope == Scope::Home
                    || runtime::is_kernel(&module.symbols[id])
            });
            self.print_used_lists(&mut out, &listed, &also_used);
        }
        let has_structors = layout.scope != Scope::Part && !self.namer.structors.is_empty();
        // The linker takes an image from an archive only if it is needed or defines a visible
        // symbol that is new. On a CPU, the home piece's symbols may all be hidden, and the other
        // pieces need those only weakly.
        if layout.scope == Scope::Home && (has_structors || !module.description().is_gpu) {
            out.line(&format!(
                "@{} = weak_odr protected constant i8 0",
                names::placeholder(symbols.len())
            ));
            symbols.push(format!("__home_kfarm{}", self.namer.unit));
        }
        self.print_metadata(&mut out, layout.scope, &held);

        let (mut text, stand_ins) = out.finish();
        if has_structors && !module.description().structor_kernels.is_empty() {
            text += STRUCTOR_RULES;
        }
        let kernels = layout
            .members
            .iter()
            .filter(|(id, _)| held.contains(id))
            .map(|(id, _)| &module.symbols[*id]);
        let kernels = kernels
            .filter(|s| runtime::is_kernel(s))
            .map(|s| lex::linker_name(s.name))
            .collect();
        Piece {
            text,
            stand_ins: StandIns {
                symbols,
                ..stand_ins
            },
            kernels,
            weight: layout.weight,
            without_runtime: false,
            exposing_functions: String::new(),
        }
    }

    fn definition(&self, id: SymbolId, form: Form, scope: Scope) -> Cow<'a, str> {
        let symbol = &self.module.symbols[id];
        let shared = self.namer.shared.contains(&id);
        // A device linker's LTO would drop a hidden variable that only other pieces use.
        let visibility = if self.gets_whole_runtime {
            "protected "
        } else if symbol.linkage.is_local() {
            "hidden "
        } else {
            symbol.visibility
        };
        match (form, symbol.linkage) {
            (Form::Internal, _) => symbol.internal_copy(),
            (Form::Foreign { .. }, _) if symbol.is_code() => symbol.foreign_function().into(),
            (Form::Foreign { value }, _) => symbol.foreign_variable(visibility, value).into(),
            (Form::Verbatim, _) if scope != Scope::Home || symbol.is_code() => symbol.text.into(),
            // Weak, since the linker may take an image twice from an archive that is named twice.
            (Form::Verbatim, linkage) if linkage.is_local() && shared => {
                symbol.relinked(&format!("weak_odr {visibility}")).into()
            }
            // Other pieces or the host may be its only users, and the optimiser cannot see them.
            (Form::Verbatim, Linkage::LinkOnceOdr)
                if shared || !symbol.constant || self.looked_up.contains(symbol.name) =>
            {
                symbol.relinked(&format!("weak_odr {visibility}")).into()
            }
            (Form::Verbatim, Linkage::LinkOnce) if shared => {
                symbol.relinked(&format!("weak {visibility}")).into()
            }
            (Form::Verbatim, _) => symbol.text.into(),
        }
    }

    fn members(&self, layout: &Layout) -> impl Iterator<Item = &'a Symbol<'a>> {
        let symbols = &self.module.symbols;
        layout.members.iter().map(|&(id, _)| &symbols[id])
    }

    /// The optimiser rewrites a generic-mode kernel with calls to the runtime. Clang has by then linked
    /// in only those of the runtime's functions that the module named, so in a whole module it
    /// depends on the other kernels whether such a call is inlined. One that is not costs many
    /// registers. Returns the functions that the piece must therefore list as used.
    fn declare_late_calls(
        &self,
        out: &mut Rewriter<'a>,
        layout: &Layout,
    ) -> &'static [&'static str] {
        let has_generic_kernel = self
            .members(layout)
            .any(|symbol| runtime::execution_mode(symbol) == Some(ExecutionMode::Generic));
        if !self.module.description().is_gpu || !has_generic_kernel || self.gets_whole_runtime {
            return &[];
        }
        for name in runtime::STATELESS {
            if self.members(layout).all(|symbol| symbol.name != *name) {
                out.line(&runtime::stateless_declaration(name));
            }
        }
        runtime::STATELESS
    }

    /// Prints `llvm.used` and its twin with only the elements that this piece holds.
    fn print_used_lists(
        &self,
        out: &mut Rewriter<'a>,
        held: &FxHashSet<SymbolId>,
        also_used: &[String],
    ) {
        for name in USED_LISTS {
            let own = self.used_lists.iter().find(|(known, ..)| *known == name);
            let element_type = own.map_or("ptr]", |(_, element_type, _)| element_type);
            let mut kept: Vec<Cow<str>> = own
                .iter()
                .flat_map(|(.., list)| list.share(held))
                .map(Cow::from)
                .collect();
            // The other list would keep the functions global.
            if name == COMPILER_USED && element_type == "ptr]" {
                kept.extend(also_used.iter().map(Cow::from));
            }
            if !kept.is_empty() {
                let array = format!("[{} x {element_type} [{}]", kept.len(), kept.join(", "));
                // The runtime has such lists too, and LLVM joins only those of one address space.
                let space = match self.module.description().global_memory {
                    Some(number) => format!("addrspace({number}) "),
                    None => String::new(),
                };
                out.line(&format!(
                    "@{name} = appending {space}global {array}, section \"llvm.metadata\""
                ));
            }
        }
    }

    fn print_metadata(&self, out: &mut Rewriter<'a>, scope: Scope, held: &FxHashSet<SymbolId>) {
        let module = self.module;
        let mut units = Vec::new();
        for &(name, list) in module
            .named_metadata
            .iter()
            .filter(|(name, _)| *name != "omp_offload.info")
        {
            if name == "llvm.dbg.cu" && scope == Scope::Part {
                units.extend(lex::names_of(list, Kind::Metadata));
                continue;
            }
            let Some(kept) = self.metadata_lists.get(name).map(|list| list.share(held)) else {
                out.line(&format!("!{name} = {list}"));
                continue;
            };
            if !kept.is_empty() {
                out.line(&format!("!{name} = !{{!{}}}", kept.join(", !")));
            }
        }
        let share = debug_info::Share::new(module, scope, held, &self.variable_descriptions);
        for unit in units.iter().filter(|unit| share.has_variable_of(unit)) {
            out.use_node(unit);
        }
        out.metadata_nodes(|node| share.of(node));
        // A linked module has a compile unit for each source, and other programs have other sources.
        out.list_used_nodes("llvm.dbg.cu", &units);
    }
}
