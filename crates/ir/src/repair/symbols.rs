//! Repairs at the top level of a module: aliases, names and debug info.

use super::edits::Edits;
use crate::inspect::Program;
use crate::inspect::symbols::{has_bad_name, is_ptx_byte};
use crate::lex::{self, Kind};
use crate::symbol::Shape;
use crate::{code, types};
use rustc_hash::FxHashMap;

/// Puts each symbol's new text at its mentions, but not inside `dropped`.
fn substitute(
    program: &Program,
    new: &FxHashMap<&str, String>,
    dropped: &[&str],
    edits: &mut Edits,
) {
    let dropped: Vec<_> = dropped
        .iter()
        .map(|line| lex::span_in(program.text, line))
        .collect();
    for token in lex::tokens(program.text).filter(|token| token.kind == Kind::Global) {
        if let Some(new) = new
            .get(token.name)
            .filter(|_| !dropped.iter().any(|span| span.contains(&token.span.start)))
        {
            edits.replace(&program.text[token.span], new);
        }
    }
}

/// An alias of an alias waits for the next round, and one that other files can see must stay.
pub(super) fn replace_aliases(program: &Program, edits: &mut Edits) {
    let module = &program.module;
    let (mut targets, mut dropped) = (FxHashMap::default(), Vec::new());
    for (id, alias) in program
        .symbols()
        .filter(|(_, symbol)| symbol.shape == Shape::Alias && symbol.linkage.is_local())
    {
        let Some(aliasee) = lex::split_outside(alias.rest(), b',').nth(1) else {
            continue;
        };
        // The alias stands for this definition, and the target's own name for the one that the linker chooses.
        let is_fixed = |id: usize| {
            module.symbols[id].shape != Shape::Alias
                && !module.symbols[id].linkage.is_interposable()
        };
        if module.references(aliasee).all(is_fixed) {
            let (of, value) = code::typed(aliasee);
            targets.insert(
                alias.name,
                if types::is_pointer(of) {
                    value
                } else {
                    aliasee
                }
                .to_owned(),
            );
            dropped.push(alias.text);
            edits.note(id, "replaced an alias by its target");
        }
    }
    substitute(program, &targets, &dropped, edits);
    dropped.iter().for_each(|line| edits.replace(line, ""));
}

/// The backend renames these itself, but not in the debug info.
pub(super) fn rename_locals(program: &Program, edits: &mut Edits) {
    let mut names: FxHashMap<&str, String> = FxHashMap::default();
    let is_bad = |symbol: &crate::symbol::Symbol| {
        symbol.linkage.is_local() && has_bad_name(symbol) && symbol.comdat != Some(symbol.name)
    };
    for (id, symbol) in program.symbols().filter(|(_, symbol)| is_bad(symbol)) {
        let spell = |byte: u8| {
            if is_ptx_byte(byte) {
                char::from(byte).to_string()
            } else {
                "_$_".to_owned()
            }
        };
        let name: String = lex::linker_name(symbol.name).bytes().map(spell).collect();
        names.insert(symbol.name, format!("@\"{name}$kfarm{id}\""));
        edits.note(id, "renamed local symbols whose names PTX does not allow");
    }
    substitute(program, &names, &[], edits);
}

/// Directives give the same lines without marking the PTX as one for a debugger, which ptxas will not optimise.
pub(super) fn keep_only_directives(program: &Program, edits: &mut Edits) {
    const TABLES: &str = "emissionKind: LineTablesOnly";
    let found: Vec<&str> = program
        .module
        .nodes_of("llvm.dbg.cu")
        .flat_map(|unit| unit.matches(TABLES))
        .collect();
    found
        .iter()
        .for_each(|kind| edits.replace(kind, "emissionKind: DebugDirectivesOnly"));
    for (id, _) in program
        .symbols()
        .filter(|(_, symbol)| !found.is_empty() && symbol.is_code() && symbol.defined)
    {
        edits.note(id, "turned line tables into line directives");
    }
}
