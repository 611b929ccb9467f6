//! Cuts a compile unit's module-wide lists down to one piece's share.

use crate::lex::{self, Kind};
use crate::module::{Module, SymbolId};
use crate::piece::Scope;
use crate::symbol::Shape;
use rustc_hash::FxHashSet;

/// The debug descriptions that are attached to the variables among `symbols`, as metadata numbers.
pub(crate) fn attached<'a>(
    module: &Module<'a>,
    symbols: impl Iterator<Item = SymbolId>,
) -> FxHashSet<&'a str> {
    let variables = symbols
        .map(|id| &module.symbols[id])
        .filter(|symbol| symbol.shape == Shape::Variable);
    variables
        .flat_map(|symbol| lex::names_of(symbol.text, Kind::Metadata))
        .collect()
}

/// Rewrites `distinct !DICompileUnit(...)`. Only the home piece lists types, imports and macros,
/// and `globals` keeps what `keep` accepts.
pub(crate) fn prune_unit(
    module: &Module,
    unit: &str,
    scope: Scope,
    keep: impl Fn(&str) -> bool,
) -> String {
    let Some((head, fields)) = unit.strip_suffix(')').and_then(|unit| unit.split_once('(')) else {
        return unit.to_owned();
    };
    let fields =
        lex::split_outside(fields, b',').filter_map(|field| match field.split_once(": ") {
            Some(("enums" | "retainedTypes" | "imports" | "macros", _)) if scope == Scope::Part => {
                None
            }
            Some(("globals", list)) => {
                let list = module
                    .metadata
                    .get(list.trim_start_matches('!'))
                    .copied()
                    .unwrap_or(list);
                let kept: Vec<_> = lex::names_of(list, Kind::Metadata)
                    .filter(|id| keep(id))
                    .collect();
                if kept.is_empty() {
                    return None;
                }
                Some(format!("globals: !{{!{}}}", kept.join(", !")))
            }
            _ => Some(field.to_owned()),
        });
    format!("{head}({})", fields.collect::<Vec<_>>().join(", "))
}
