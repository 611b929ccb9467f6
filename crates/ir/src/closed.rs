//! A whole program's device code, as LTO has linked it without the device runtime.

use crate::lex;
use crate::module::{Module, ParseError};
use crate::runtime;
use crate::symbol::Shape;

const ANCHOR: &str = "kfarm_settings_anchor";

const SETTINGS: [&str; 5] = [
    "debug_kind",
    "assume_teams_oversubscription",
    "assume_threads_oversubscription",
    "assume_no_thread_state",
    "assume_no_nested_parallelism",
];

/// A module to link with the program's. Only the runtime reads its settings, so without it they
/// would be dropped.
pub fn anchor() -> String {
    let declarations: String = SETTINGS
        .iter()
        .map(|name| format!("@__omp_rtl_{name} = extern_weak global i32\n"))
        .collect();
    let elements: Vec<String> = SETTINGS
        .iter()
        .map(|name| format!("ptr @__omp_rtl_{name}"))
        .collect();
    format!(
        "{declarations}@{ANCHOR} = protected constant [{} x ptr] [{}]\n",
        SETTINGS.len(),
        elements.join(", ")
    )
}

/// Makes the linked code a module to split, or gives `None` if it was not linked with the
/// [`anchor`].
///
/// Nothing else will be linked with it, so its functions need not be exported, and a piece need not
/// allow for callers that it cannot see.
pub fn close(text: &str) -> Result<Option<String>, ParseError> {
    let module = Module::parse(text)?;
    if !module.by_name.contains_key(ANCHOR) {
        return Ok(None);
    }
    let mut edits: Vec<(&str, String)> = Vec::new();
    for symbol in &module.symbols {
        let is_function =
            symbol.shape == Shape::Function && symbol.defined && !runtime::is_kernel(symbol);
        if symbol.name == ANCHOR
            || !symbol.defined
                && SETTINGS
                    .iter()
                    .any(|name| symbol.name.strip_prefix("__omp_rtl_") == Some(name))
        {
            edits.push((symbol.text, String::new()));
        } else if runtime::is_setting(symbol) && symbol.linkage.is_local() {
            edits.push((symbol.text, symbol.relinked("weak_odr hidden ")));
        } else if is_function && !symbol.linkage.is_local() && !runtime::is_provided(symbol.name) {
            edits.push((symbol.text, symbol.internal_copy().into_owned()));
        }
    }
    // The link leaves annotations for the kernels that it dropped, and they crash clang.
    if let Some((_, list)) = module
        .named_metadata
        .iter()
        .find(|(name, _)| runtime::kernel_annotations().any(|known| known == *name))
    {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut kept = Vec::new();
        for id in lex::names_of(list, lex::Kind::Metadata) {
            if is_live_annotation(&module, id) && seen.insert(id) {
                kept.push(format!("!{id}"));
            }
        }
        edits.push((list, format!("!{{{}}}", kept.join(", "))));
    }
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (old, new) in &edits {
        let span = lex::span_in(text, old);
        out.extend([&text[copied..span.start], new]);
        copied = span.end;
    }
    Ok(Some(out + &text[copied..]))
}

fn is_live_annotation(module: &Module, id: &str) -> bool {
    module
        .metadata
        .get(id)
        .is_some_and(|node| !node.starts_with("!{null") && !node.starts_with("distinct !{null"))
}
