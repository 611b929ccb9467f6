//! Cuts a compile unit's module-wide lists down to one piece's share.

use crate::lex::{self, Kind};
use crate::module::{Module, SymbolId};
use crate::piece::Scope;
use crate::symbol::Shape;
use rustc_hash::FxHashSet;
use std::borrow::Cow;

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

/// The part of a module's debug info that belongs in one piece.
pub(crate) struct Share<'a> {
    module: &'a Module<'a>,
    scope: Scope,
    held: &'a FxHashSet<SymbolId>,
    /// The descriptions of the piece's variables.
    own: FxHashSet<&'a str>,
    /// Those of all the module's variables.
    all: &'a FxHashSet<&'a str>,
}

impl<'a> Share<'a> {
    pub fn new(
        module: &'a Module<'a>,
        scope: Scope,
        held: &'a FxHashSet<SymbolId>,
        all: &'a FxHashSet<&'a str>,
    ) -> Self {
        let own = attached(module, held.iter().copied());
        Self {
            module,
            scope,
            held,
            own,
            all,
        }
    }

    /// Whether the compile unit with this number describes one of the piece's variables.
    pub fn has_variable_of(&self, unit: &str) -> bool {
        let unit = self.module.metadata.get(unit).copied().unwrap_or_default();
        !self.own.is_empty() && self.of(unit).contains(", globals: ")
    }

    /// A node as the piece has it.
    pub fn of<'n>(&self, node: &'n str) -> Cow<'n, str> {
        if self.scope == Scope::Whole {
            node.into()
        } else if node.starts_with("distinct !DICompileUnit(") {
            prune_unit(self.module, node, self.scope, |id| {
                self.own.contains(id) || self.scope == Scope::Home && !self.all.contains(id)
            })
            .into()
        } else if node.starts_with("!DITemplateValueParameter(")
            && !self
                .module
                .references(node)
                .all(|id| self.held.contains(&id))
        {
            // The argument is the address of something that this piece lacks.
            let fields = &node[..node.rfind(", value: ").unwrap_or(node.len() - 1)];
            format!("{fields}, value: ptr null)").into()
        } else {
            node.into()
        }
    }
}

/// Rewrites `distinct !DICompileUnit(...)`. Only the home piece lists types, imports and macros,
/// and `globals` keeps what `keep` accepts.
fn prune_unit(module: &Module, unit: &str, scope: Scope, keep: impl Fn(&str) -> bool) -> String {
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
