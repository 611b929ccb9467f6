//! Device code that nothing else will be linked with: a program's, as LTO has joined it, or a source's of HIP or CUDA.

use crate::lex;
use crate::module::{Module, ParseError, SymbolId};
use crate::refusal::USED_LISTS;
use crate::runtime;
use crate::symbol::{Linkage, Shape, Symbol};
use rustc_hash::FxHashSet;

/// This list of kernels only makes a linker take their objects from an archive.
const USED_BY_THE_HOST: &str = "__clang_gpu_used_external";

const ANCHOR: &str = "kfarm_settings_anchor";

const RUNTIME_SETTINGS: [&str; 5] = [
    "__omp_rtl_debug_kind",
    "__omp_rtl_assume_teams_oversubscription",
    "__omp_rtl_assume_threads_oversubscription",
    "__omp_rtl_assume_no_thread_state",
    "__omp_rtl_assume_no_nested_parallelism",
];

/// The runtime calls these, and takes the program's own where it has one.
/// Each has its true type, since the joined module may keep the anchor's declaration in place of the program's.
const REPLACEABLE: [(&str, &str, &str); 5] = [
    ("ptr", "malloc", "i64"),
    ("void", "free", "ptr"),
    ("i32", "printf", "ptr, ..."),
    ("i32", "vprintf", "ptr, ptr"),
    ("void", "__assert_fail", "ptr, ptr, i32, ptr"),
];

fn settings() -> impl Iterator<Item = &'static str> {
    RUNTIME_SETTINGS
        .into_iter()
        .chain(runtime::target_settings())
}

/// A module to link with the program's. It names what only the runtime may use, since without the
/// runtime that would be dropped.
pub fn anchor() -> String {
    let declarations: String = settings()
        .map(|name| format!("@{name} = extern_weak global i32\n"))
        .chain(REPLACEABLE.map(|(result, name, parameters)| {
            format!("declare extern_weak {result} @{name}({parameters})\n")
        }))
        .collect();
    let elements: Vec<String> = settings()
        .chain(REPLACEABLE.map(|(_, name, _)| name))
        .map(|name| format!("ptr @{name}"))
        .collect();
    format!(
        "{declarations}@{ANCHOR} = protected constant [{} x ptr] [{}]\n",
        elements.len(),
        elements.join(", ")
    )
}

/// Makes the linked code a module to split, or gives `None` if it was not linked with the
/// [`anchor`].
///
/// Nothing else will be linked with it, so its functions need not be exported, it needs no comdats,
/// and a piece need not allow for callers that it cannot see.
pub fn close(text: &str) -> Result<Option<String>, ParseError> {
    let module = Module::parse(text)?;
    if !module.by_name.contains_key(ANCHOR) {
        return Ok(None);
    }
    Ok(Some(rewritten(text, &module, |_, symbol| closed(symbol))))
}

/// As `close`, for HIP or CUDA. Each function but the kernels may be dropped, and none becomes internal before the
/// optimiser would make it so, since that changes what is inlined.
pub(crate) fn close_around_kernels(text: &str) -> Result<String, ParseError> {
    let module = Module::parse(text)?;
    let kernels = runtime::marked_kernels(&module);
    Ok(rewritten(text, &module, |id, symbol| {
        let is_own = symbol.defined && symbol.linkage != Linkage::AvailableExternally;
        if symbol.name.starts_with(USED_BY_THE_HOST) {
            Some(format!(
                "@\"{}\" = internal addrspace({}) global i8 0",
                symbol.name, symbol.address_space
            ))
        } else if is_own && module.description().shared_memory == Some(symbol.address_space) {
            Some(symbol.internal_copy().into_owned())
        } else if is_own && symbol.is_code() && !symbol.linkage.is_local() && !kernels.contains(&id)
        {
            Some(symbol.outside_its_comdat("linkonce_odr hidden "))
        } else {
            symbol.comdat.map(|_| symbol.without_comdat())
        }
    }))
}

/// `change` gives a symbol's new text, if that differs.
fn rewritten(
    text: &str,
    module: &Module,
    change: impl Fn(SymbolId, &Symbol) -> Option<String>,
) -> String {
    let mut edits: Vec<(&str, String)> = Vec::new();
    for (id, symbol) in module.symbols.iter().enumerate() {
        edits.extend(change(id, symbol).map(|new| (symbol.text, new)));
    }
    for (_, list) in &module.named_metadata {
        edits.push((list, pruned(module, list)));
    }

    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (old, new) in &edits {
        let span = lex::span_in(text, old);
        out.extend([&text[copied..span.start], new]);
        copied = span.end;
    }
    out + &text[copied..]
}

/// The symbol's text in the closed module, if that differs.
fn closed(symbol: &Symbol) -> Option<String> {
    let is_function =
        symbol.shape == Shape::Function && symbol.defined && !runtime::is_kernel(symbol);
    let is_replaceable = REPLACEABLE.iter().any(|(_, name, _)| *name == symbol.name);
    let is_unset = !symbol.defined && settings().any(|name| name == symbol.name);
    if symbol.name == ANCHOR || is_unset || is_stray_list(symbol) {
        Some(String::new())
    } else if runtime::is_setting(symbol) && symbol.linkage.is_local() {
        Some(symbol.relinked("weak_odr hidden "))
    } else if is_replaceable && !symbol.defined {
        // PTX has no weak reference.
        Some(symbol.text.replacen("declare extern_weak ", "declare ", 1))
    } else if is_function && is_replaceable {
        // The module then stays whole.
        Some(symbol.outside_its_comdat("hidden "))
    } else if is_function
        && !runtime::is_provided(symbol.name)
        && !runtime::has_kernel_convention(symbol)
    {
        Some(symbol.internal_copy().into_owned())
    } else {
        symbol.comdat.map(|_| symbol.without_comdat())
    }
}

/// Flang writes lists such as `llvm.compiler.used.1`, which mean nothing to LLVM.
fn is_stray_list(symbol: &Symbol) -> bool {
    symbol
        .name
        .rsplit_once('.')
        .is_some_and(|(stem, _)| USED_LISTS.contains(&stem))
}

/// A list of metadata with each node once, so that it does not depend on the number of objects.
fn pruned(module: &Module, list: &str) -> String {
    let mut seen = FxHashSet::default();
    let mut kept = Vec::new();
    for id in lex::names_of(list, lex::Kind::Metadata) {
        if is_live(module, id) && seen.insert(id) {
            kept.push(format!("!{id}"));
        }
    }
    format!("!{{{}}}", kept.join(", "))
}

/// The link leaves annotations for the kernels that it dropped, and they crash clang.
fn is_live(module: &Module, id: &str) -> bool {
    module
        .metadata
        .get(id)
        .is_some_and(|node| !node.starts_with("!{null") && !node.starts_with("distinct !{null"))
}
