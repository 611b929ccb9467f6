//! Prints one piece of a host module.

use super::names::placeholder;
use super::rewrite::Rewriter;
use crate::module::{Module, SymbolId};
use crate::piece::Scope;
use crate::runtime::KERNEL_PREFIX;
use crate::symbol::{Linkage, Symbol};
use crate::{debug_info, lex};
use kfarm_proto::StandIns;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// The named metadata that decides how code is generated. All other is for the object as a whole.
const IN_EVERY_PIECE: [&str; 3] = ["llvm.dbg.cu", "llvm.errno.tbaa", "llvm.module.flags"];

/// How a piece holds one of the host module's symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostForm {
    Verbatim,
    Internal,
    /// A function that the rest defines, and that may be inlined here.
    ToInline,
    /// A variable that the rest defines. With `value`, the optimiser still sees what it holds.
    Elsewhere {
        value: bool,
    },
    /// A kernel's copy, which the rest calls.
    Copy,
    CopyElsewhere,
}

fn definition<'a>(symbol: &Symbol<'a>, form: HostForm) -> Cow<'a, str> {
    match form {
        HostForm::Verbatim => symbol.text.into(),
        HostForm::Internal => symbol.internal_copy(),
        HostForm::ToInline => symbol
            .outside_its_comdat(&format!("available_externally {}", symbol.visibility))
            .into(),
        HostForm::Elsewhere { value } => symbol.foreign_variable(symbol.visibility, value).into(),
        HostForm::Copy => symbol.relinked("hidden ").into(),
        HostForm::CopyElsewhere => symbol.declaration("hidden ").into(),
    }
}

/// Whether the name holds a kernel's line, or a number that an edit elsewhere can change. Assembly
/// may use any other.
fn has_passing_name(symbol: &Symbol) -> bool {
    let is_numbered = symbol.linkage == Linkage::Private
        || symbol.linkage.is_local() && symbol.name.contains('.');
    (is_numbered || symbol.name.contains(KERNEL_PREFIX)) && symbol.comdat != Some(symbol.name)
}

/// `is_rest` says that this is the piece which stands for the module as a whole.
pub(crate) fn print_host(
    module: &Module,
    members: &[(SymbolId, HostForm)],
    is_rest: bool,
    hides_positions: bool,
) -> (String, StandIns) {
    let mut placeholders = FxHashMap::default();
    let mut symbols = Vec::new();
    let mut held = FxHashSet::default();
    let mut size = 0;
    for &(id, form) in members {
        let symbol = &module.symbols[id];
        if has_passing_name(symbol) {
            placeholders.insert(symbol.name, placeholder(symbols.len()));
            symbols.push(lex::linker_name(symbol.name));
        }
        if !matches!(form, HostForm::Elsewhere { .. }) {
            held.insert(id);
            size += symbol.text.len();
        }
    }
    let scope = if is_rest { Scope::Home } else { Scope::Part };
    let mut out = Rewriter::new(module, placeholders, scope, size, hides_positions);

    let mut comdats = FxHashSet::default();
    for &(id, form) in members {
        if let Some(name) = module.symbols[id].comdat
            && form == HostForm::Verbatim
            && comdats.insert(name)
        {
            out.line(module.comdats.get(name).copied().unwrap_or_default());
        }
    }
    for line in module.unknown.iter().filter(|_| is_rest) {
        out.line(line);
    }
    for &(id, form) in members {
        let symbol = &module.symbols[id];
        out.symbol(symbol, &definition(symbol, form));
    }
    for (name, list) in &module.named_metadata {
        if is_rest || IN_EVERY_PIECE.contains(name) {
            out.line(&format!("!{name} = {list}"));
        }
    }
    let descriptions = debug_info::attached(module, (0..module.symbols.len()).filter(|_| is_rest));
    let share = debug_info::Share::new(module, scope, &held, &descriptions);
    out.metadata_nodes(|node| share.of(node));

    let (text, stand_ins) = out.finish();
    (
        text,
        StandIns {
            symbols,
            ..stand_ins
        },
    )
}
