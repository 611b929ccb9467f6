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
    let mut targets = FxHashMap::default();
    let mut dropped = Vec::new();
    for (id, alias) in program
        .symbols()
        .filter(|(_, symbol)| symbol.shape == Shape::Alias && symbol.linkage.is_local())
    {
        let Some(aliasee) = lex::split_outside(alias.rest(), b',').nth(1) else {
            continue;
        };
        // The alias stands for this definition, and the target's own name for the one that the
        // linker chooses.
        let mut named = module.references(aliasee).map(|id| &module.symbols[id]);
        if named.all(|target| target.shape != Shape::Alias && !target.linkage.is_interposable()) {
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
    for line in dropped.iter() {
        edits.replace(line, "");
    }
}

/// Renames local symbols whose names PTX does not allow. The backend renames these itself, but not
/// in the debug info.
pub(super) fn rename_locals(program: &Program, edits: &mut Edits) {
    let mut names: FxHashMap<&str, String> = FxHashMap::default();
    for (id, symbol) in program.symbols() {
        if !symbol.linkage.is_local() || !has_bad_name(symbol) || symbol.comdat == Some(symbol.name)
        {
            continue;
        }
        let mut name = String::new();
        for byte in lex::linker_name(symbol.name).bytes() {
            if is_ptx_byte(byte) {
                name.push(char::from(byte));
            } else {
                name.push_str("_$_");
            }
        }
        names.insert(symbol.name, format!("@\"{name}$kfarm{id}\""));
        edits.note(id, "renamed local symbols whose names PTX does not allow");
    }
    substitute(program, &names, &[], edits);
}

/// Directives give the same lines without marking the PTX as one for a debugger, which ptxas will
/// not optimise.
pub(super) fn keep_only_directives(program: &Program, edits: &mut Edits) {
    const TABLES: &str = "emissionKind: LineTablesOnly";
    let found: Vec<&str> = program
        .module
        .nodes_of("llvm.dbg.cu")
        .flat_map(|unit| unit.matches(TABLES))
        .collect();
    for kind in found.iter() {
        edits.replace(kind, "emissionKind: DebugDirectivesOnly");
    }
    for (id, _) in program
        .symbols()
        .filter(|(_, symbol)| !found.is_empty() && symbol.is_code() && symbol.defined)
    {
        edits.note(id, "turned line tables into line directives");
    }
}
